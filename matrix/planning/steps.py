"""What a cell runs, and how. All of that is decided here; the engine only carries it out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from matrix import placeholders
from matrix.environments.request import Extra, TorchRequest
from matrix.place import Params
from matrix.planning.cells import Cell
from matrix.planning.startup_needs import startup_needs_of
from matrix.planning.torches import extras
from matrix.rankside.in_rank import patches
from matrix.spec.programs import Program

Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Step:
    """One start of a program on all the ranks of a cell."""

    torch: TorchRequest
    packages: tuple[Extra, ...]
    tools: tuple[str, ...]  # that must be on PATH
    program: Program
    placeholders: Params  # those that are the same for every rank and attempt
    variables: Variables  # all that the user set
    column_variables: Variables  # of those, the torch's and the backend's
    backend: str  # what torch calls it
    device: str
    world_size: int
    gpus_per_rank: int
    timeout: float
    startup_timeout: float
    fresh: bool  # each rank is a new interpreter, and not a fork
    preload: tuple[str, ...]  # what the fork server imports beyond torch
    fixed_ports: bool
    takes_turns: bool  # with other such steps, since they share a port or a folder
    patches: tuple[str, ...]
    wanted_output: tuple[str, ...]

    @property
    def fork_server_key(self) -> Hashable:
        """The same for steps that one fork server serves. For fresh ranks, any of that torch will do."""
        return (
            self.torch.label
            if self.fresh
            else (self.torch.label, self.packages, self.variables, self.preload)
        )

    def started_fresh(self) -> "Step":
        return replace(self, fresh=True, preload=())

    def with_fixed_ports(self) -> "Step":
        return replace(self, fixed_ports=True, takes_turns=True)


def steps_of(cell: Cell, fresh: bool = False) -> tuple[Step, ...]:
    """An attempt runs them in order, up to the first that does not pass."""
    scenario, backend, config = cell.scenario, cell.backend, cell.config
    definition, needs = scenario.definition, startup_needs_of(scenario)
    values = Params(
        cell.params, world_size=str(cell.world_size), backend=backend.library, device=backend.tensors
    )
    column = dict(cell.torch.env) | backend.env
    variables = (scenario.shell.variables if scenario.shell else {}) | column | definition.env
    step = Step(
        torch=cell.torch,
        packages=extras(definition.requires.packages),
        tools=definition.requires.tools,
        program=definition.program,
        placeholders=values,
        variables=tuple((name, placeholders.fill(value, values)) for name, value in variables.items()),
        column_variables=tuple(column.items()),
        backend=backend.library,
        device=backend.tensors,
        world_size=cell.world_size,
        gpus_per_rank=definition.requires.gpus_per_rank if backend.needs_gpus else 0,
        timeout=config.timeout or definition.timeout,
        startup_timeout=config.startup_timeout if backend.needs_gpus else 0.0,
        fresh=False,
        preload=needs.preload,
        fixed_ports=needs.fixed_ports,
        takes_turns=needs.fixed_ports or scenario.shell is not None,
        patches=_patches(definition.program, config.skip_patches),
        wanted_output=tuple(
            each.output for each in (*definition.error, *definition.unsupported) if each.output
        ),
    )
    # Forking has never been tried on a GPU.
    fresh = fresh or config.fresh or needs.needs_fresh or backend.needs_gpus
    return (step.started_fresh() if fresh else step,)


def _patches(program: Program, skipped: tuple[str, ...]) -> tuple[str, ...]:
    without_effect = (
        patches.RENDEZVOUS_ON_OWN_PORT if program.starts_own_ranks else patches.WAIT_FOR_OWN_RANKS
    )
    return tuple(name for name in patches.NAMES if name not in (*skipped, without_effect))
