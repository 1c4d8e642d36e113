"""Scenarios, torch builds, backends and world sizes to cells. Pure."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from matrix.core import limits
from matrix.core.digests import digest
from matrix.core.errors import InputError
from matrix.core.place import Params, Place
from matrix.core.text import counted
from matrix.core.verdicts import Verdict
from matrix.environments.request import TorchRequest
from matrix.planning.capacity import Need
from matrix.planning.own_size import size_as_written
from matrix.planning.rows import rows_of
from matrix.planning.writers import on_one_python
from matrix.spec.axes import Backend
from matrix.spec.commits import project_at
from matrix.spec.expectations import Ending, Row
from matrix.spec.handoff import WRITER
from matrix.spec.in_place import code_digest
from matrix.spec.options import NO_OPTIONS, Options
from matrix.spec.project import Project
from matrix.spec.scenario import Claim, Scenario


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    scenario: Scenario
    params: Params
    torch: TorchRequest
    backend: Backend
    world_size: int
    nodes: int | None  # as asked for
    options: Options
    torch_is_extra: bool = False  # the scenario added it: nobody asked for this release
    writer: TorchRequest | None = None  # of the checkpoint that `torch` reads
    # What --param says of the params that the script lists.
    only: Mapping[str, Sequence[str]] = field(default_factory=dict)
    listed_by: str | None = None  # the id of the cell that listed it
    is_recorded: bool = False  # it runs only to show what it uses

    @property
    def place(self) -> Place:
        return Place(
            self.scenario.name, self.params, self.torch.label, self.backend.name, self.world_size, self.nodes
        )

    @property
    def id(self) -> str:
        return self.place.id

    @property
    def torches(self) -> tuple[TorchRequest, ...]:
        return (self.torch, self.writer) if self.writer else (self.torch,)

    @property
    def project(self) -> Project | None:
        return self.scenario.project and project_at(
            self.scenario.project, self.torch.code or self.torch.project
        )

    @property
    def lists_checks(self) -> bool:
        return bool(self.scenario.definition.listed_params) and self.listed_by is None

    @property
    def shares_a_group(self) -> bool:
        """Repeats look for what happens only sometimes, and that could not be confirmed alone."""
        alone = self.options.isolate or self.options.repeat > 1 or self.lists_checks or not self.params
        alone = alone or self.backend.is_stand_in
        return not alone and self.scenario.definition.can_share_a_group

    @property
    def need(self) -> Need:
        definition, gpu = self.scenario.definition, self.backend.needs_gpus
        # A launcher is told of several nodes only if the user asked for them.
        nodes = (self.nodes or 1) if self.scenario.starts_own_ranks else self.nodes
        slots = definition.requires.gpus_per_rank if gpu else 1
        may_share = (self.backend.library, self.backend.tensors, slots) == ("gloo", "cuda", 1)
        must_share = self.backend.shares_a_gpu
        return Need(gpu, self.world_size, slots, nodes, definition.requires.nodes, may_share, must_share)

    @property
    def needs_own_gpus(self) -> bool:
        return "gpus_per_rank" in self.scenario.definition.requires.model_fields_set

    def ruled_out(self) -> str | None:
        """Why the scenario does not apply here, if it does not."""
        requires, release = self.scenario.definition.requires, self.torch.release
        if requires.backends and not _among(self.backend, requires.backends):
            return f"needs backend {' or '.join(requires.backends)}"
        if self.backend.shares_a_gpu and self.needs_own_gpus:
            return f"each rank needs {counted(requires.gpus_per_rank, 'GPU')} of its own"
        if requires.torch and release and not requires.torch.holds(release):
            return f"needs torch {requires.torch}"
        if requires.torch and self.writer and self.writer.release:
            if not requires.torch.holds(self.writer.release):
                return f"needs torch {requires.torch}"
        if requires.world_size and not requires.world_size.holds(self.world_size):
            return f"needs world size {requires.world_size}"
        if self.nodes and self.nodes > 1 and not self.scenario.definition.program.spans_nodes:
            return "starts its own ranks, on one node"
        if self.nodes and self.world_size % self.nodes and self.scenario.definition.program.starts_own_ranks:
            return f"a launcher cannot spread {self.world_size} ranks evenly over {self.nodes} nodes"
        if self.nodes and self.nodes > self.world_size:
            return f"{counted(self.world_size, 'rank')} cannot span {self.nodes} nodes"
        if requires.nodes and not self.need.node_counts():
            return f"needs nodes {requires.nodes}"
        return None

    def expected(self, nodes: int) -> Verdict | None:
        definition = self.scenario.definition
        is_prerelease = self.torch.is_prerelease or (self.writer is not None and self.writer.is_prerelease)
        if is_prerelease or self.lists_checks or self.backend.is_stand_in:
            return None
        for verdict, claims in (
            (Verdict.REPRODUCED, definition.affects or ()),
            (Verdict.UNSUPPORTED, definition.refuses),
            (Verdict.PASSED, definition.unaffected),
        ):
            covering = self._covering(claims, nodes)
            if any(claim.intermittent for claim in covering):
                return None
            if any(claim.evidence == "measured" for claim in covering):
                return verdict
            if covering:
                return None
        if recorded := self._recorded(nodes):
            return None if recorded is Verdict.FLAKY else recorded
        return Verdict.PASSED if definition.affects == () else None

    def is_intermittent(self, nodes: int) -> bool:
        return self._recorded(nodes) is Verdict.FLAKY or bool(
            self._covering([claim for claim in self.scenario.definition.claims if claim.intermittent], nodes)
        )

    def is_said_to_fail(self, nodes: int) -> bool:
        claims = self._covering(self.scenario.definition.affects or (), nodes)
        return bool(claims) or self._recorded(nodes) is Verdict.REPRODUCED

    def is_known_to_end_its_group(self, nodes: int) -> bool:
        return self._recorded_ending(nodes) in (Ending.CRASH, Ending.HANG)

    def _recorded(self, nodes: int) -> Verdict | None:
        ending = self._recorded_ending(nodes)
        return ending.verdict if ending else None

    @property
    def ending_on_gloo(self) -> Ending | None:
        return self._recorded_ending(1, "gloo")

    def _recorded_ending(self, nodes: int, backend: str | None = None) -> Ending | None:
        expectations, release = self.scenario.expectations, self.torch.release
        if expectations is None or release is None:
            return None
        backend = backend or self.backend.name
        row = Row.of(self.scenario.name.variant, backend, self.world_size, nodes, self.params)
        return expectations.ending(row, release)

    def _covering(self, claims: Sequence[Claim], nodes: int) -> list[Claim]:
        release = self.torch.release
        if release is None or not claims or self.backend.is_stand_in:
            return []
        place = replace(self.place, nodes=nodes)  # claims speak of the nodes that it had
        writer = self.writer and self.writer.release
        return [
            claim
            for claim in claims
            if claim.selector.covers(place)
            and (claim.torch is None or claim.torch.holds(release))
            and (claim.written_by is None or (writer and claim.written_by.holds(writer)))
        ]

    @property
    def fingerprint(self) -> str:
        """Changes when a stored result no longer speaks for this cell."""
        if self.lists_checks:
            return digest(self._fingerprint(), self.only, self.options.deep)
        key = (self.scenario, id(self.torch), id(self.backend), id(self.options), id(self.writer))
        if key not in _FINGERPRINTS:
            _FINGERPRINTS[key] = self._fingerprint(), self
        return _FINGERPRINTS[key][0]

    def _fingerprint(self) -> str:
        scenario, backend, options = self.scenario, self.backend, self.options
        return digest(
            scenario_digest(scenario),
            scenario.shell and (scenario.shell.folder, scenario.shell.variables),
            scenario.expectations and scenario.expectations.digest,
            [torch.identity for torch in self.torches],
            self.project and self.project.digest,
            (backend.library, backend.tensors, backend.env, backend.needs_gpus and options.startup_timeout),
            (options.timeout, options.fresh, options.repeat, options.skip_patches),
            options.isolate and scenario.definition.share_group,
        )


# By identity, as options cannot be hashed. The cell is kept so that no other object gets those ids.
_FINGERPRINTS: dict[tuple[Scenario, int, int, int, int], tuple[str, Cell]] = {}


def _among(backend: Backend, names: Sequence[str]) -> bool:
    """Whether it is named. One of the config, such as nccl with other settings, runs where its kind may."""
    if backend.is_stand_in:
        return not {backend.name, "nccl", "gloo-cuda"}.isdisjoint(names)
    kind = "gloo-cuda" if (backend.library, backend.tensors) == ("gloo", "cuda") else backend.library
    return backend.name in names or kind in names


@dataclass(frozen=True)
class ExtraAxes:
    """What one scenario adds to the default axes, for its own cells."""

    torches: Sequence[TorchRequest] = ()
    backends: Sequence[Backend] = ()
    world_sizes: Sequence[int] = ()


@cache
def scenario_digest(scenario: Scenario) -> str:
    """Digest all of a scenario that can change its results, alike on any machine."""
    definition, project = scenario.definition, scenario.project
    cosmetic = {"title", "source", "notes", "tags", "variants", "brings", "group_by", "expectations"}
    cosmetic |= {"instead", "changed_in", "api", "handled_by", "difference", "incidental"}
    # These change what is made of a result, and not the result. Of a metric, only the pattern does that.
    gates = {"max_slowdown", "max_memory_growth", "require_rollback", "metrics"}
    keys = definition.model_dump(exclude=cosmetic | gates | {"project", "link"})
    del keys["requires"]["requirements"]  # what counts is their content, which each torch has
    return digest(
        keys,
        {name: metric.pattern for name, metric in definition.metrics.items()},
        scenario.bundle.digest,
        project and (project.digest, sorted(definition.model_fields_set & {"launch", "timeout"})),
        code_digest(scenario.paths_in_place),
    )


def plan_cells(
    scenarios: Sequence[Scenario],
    torches: Sequence[TorchRequest],
    backends: Sequence[Backend],
    world_sizes: Sequence[int],
    nodes: int | None = None,
    only_params: Mapping[str, Sequence[str]] | None = None,
    extra_axes: Mapping[Scenario, ExtraAxes] | None = None,
    options: Options = NO_OPTIONS,
    writers: Sequence[TorchRequest] = (),
    as_met_by: Callable[[Scenario, Sequence[TorchRequest]], Sequence[TorchRequest]] = lambda _, builds: (
        builds
    ),
    targets: Collection[str] = (),
) -> list[Cell]:
    """Make a cell of each combination.

    Without `writers`, each torch reads the checkpoints of each. But none passes between two `targets`.
    """
    rows, for_listers = rows_of(scenarios, only_params or {})
    added = {scenario: (extra_axes or {}).get(scenario, ExtraAxes()) for scenario in scenarios}
    axes = {
        scenario: ([*more.torches, *torches], [*backends, *more.backends]) for scenario, more in added.items()
    }
    builds = {
        each: _readers_and_writers(each, as_met_by(each, axes[each][0]), as_met_by(each, writers), targets)
        for each in scenarios
    }
    brought = {each: {torch.label for torch in more.torches} for each, more in added.items()}
    sizes = {
        each: sorted({*world_sizes, *more.world_sizes}) if more.world_sizes else world_sizes
        for each, more in added.items()
    }
    sizes |= {each: [size] for each in scenarios if (size := size_as_written(each, options))}
    total = sum(len(builds[each]) * len(axes[each][1]) * len(sizes[each]) for each, _ in rows)
    if total > limits.CELLS:
        raise InputError(f"that is {total:,} cells, and the limit is {limits.CELLS:,}; narrow an axis")
    return [
        Cell(
            scenario,
            Params(params, **{WRITER: writer.label}) if writer else params,
            torch,
            backend,
            size,
            nodes,
            options,
            torch.label in brought[scenario],
            writer,
            for_listers[scenario],
        )
        for scenario, params in rows
        for (torch, writer), backend, size in itertools.product(
            builds[scenario], axes[scenario][1], sizes[scenario]
        )
    ]


def _readers_and_writers(
    scenario: Scenario,
    torches: Sequence[TorchRequest],
    writers: Sequence[TorchRequest],
    targets: Collection[str],
) -> list[tuple[TorchRequest, TorchRequest | None]]:
    if not scenario.definition.handoff:
        return [(torch, None) for torch in torches]
    build = on_one_python({*torches, *writers})
    return [
        (build[reader], build[writer])
        for writer, reader in itertools.product(writers or torches, torches)
        if reader.label == writer.label or not (reader.label in targets and writer.label in targets)
    ]
