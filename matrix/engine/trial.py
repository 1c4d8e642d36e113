"""One cell from its first attempt to its verdict."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from functools import partial

from matrix.cluster.nodes import Nodes
from matrix.cluster.pool import Lease
from matrix.engine import launches, records, workplaces
from matrix.engine.probe import fault_of_the_box
from matrix.engine.scheduler import Scheduler
from matrix.engine.staging import CannotFork, Site, Staged, Staging
from matrix.errors import Axis, BuildError, InfraError, TransientError, Untestable
from matrix.judging.attempts import SURVIVED, conclude
from matrix.judging.judge import judge
from matrix.observation import Observation
from matrix.planning.capacity import to_reserve
from matrix.planning.cells import Cell
from matrix.planning.habits import habits_of
from matrix.spec.config import Config
from matrix.spec.scenario import Scenario
from matrix.store.folder import RunFolder
from matrix.store.results import Attempt, Build, CellResult
from matrix.supervision.attempt import run_attempt
from matrix.supervision.remote import all_of
from matrix.text import listed
from matrix.verdicts import Verdict

_TRIES = 4
_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE", re.I)
_SHARED_GPU = "its ranks shared a GPU, each with LOCAL_RANK 0, as if each had a node of its own"
_NO_SUCH_GPU = "invalid device ordinal"
_GLOO_CUDA = (
    "gloo is initialised alike for CPU and CUDA tensors: only the script can ensure that it used CUDA ones"
)


@dataclass
class Workshop:
    """What the cells of a run share."""

    config: Config
    nodes: Nodes
    scheduler: Scheduler
    staging: Staging
    folder: RunFolder
    found_to_fix_ports: set[Scenario] = field(default_factory=set)

    def is_optional(self, axis: Axis | None) -> bool:
        named = {
            "backend": self.config.backends,
            "world_size": self.config.world_sizes,
            "nodes": self.config.nodes,
        }
        return axis is not None and named[axis] is None and not self.config.strict


class Trial:
    def __init__(self, workshop: Workshop, cell: Cell, so_far: CellResult) -> None:
        self._shop, self._cell, self._result = workshop, cell, so_far
        self._attempts = list(so_far.attempts)
        self._notes = list(so_far.notes)

    async def run(self, attempts: int, fresh: bool = False) -> CellResult:
        fresh = fresh or self._shop.config.fresh or launches.must_be_fresh(self._cell)
        try:
            while len(self._attempts) < attempts:
                if (await self._attempt(fresh)).verdict is Verdict.NOT_APPLICABLE:
                    break
        except (InfraError, Untestable) as error:
            return self._cut_short(error)
        result = self._concluded()
        return await self.confirm() if result.is_surprise else result

    async def confirm(self) -> CellResult:
        """Add an attempt with fresh interpreters, unless there is one."""
        if not any(attempt.fresh for attempt in self._attempts):
            try:
                await self._attempt(fresh=True)
            except (InfraError, Untestable) as error:
                return self._cut_short(error)
        return self._concluded()

    def _concluded(self) -> CellResult:
        return conclude(
            self._result.model_copy(update={"notes": list(dict.fromkeys(self._notes))}), self._attempts
        )

    def _cut_short(self, error: InfraError | Untestable) -> CellResult:
        if any(attempt.verdict.fails for attempt in self._attempts):  # what was seen stands
            self._notes.append(f"a further attempt could not run: {error}")
            return self._concluded()
        result = self._result.model_copy(update={"attempts": self._attempts, "notes": self._notes})
        if isinstance(error, BuildError) and self._cell.torch_was_brought:
            return records.not_run(result, Verdict.UNTESTED, str(error), not self._shop.config.strict)
        if isinstance(error, InfraError):
            return records.not_run(result, Verdict.INFRA_ERROR, str(error))
        return records.not_run(result, Verdict.UNTESTED, str(error), self._shop.is_optional(error.axis))

    async def _attempt(self, fresh: bool) -> Attempt:
        """Our own faults are tried again. Whatever the scenario did is kept."""
        faults = 0
        while True:
            try:
                seen = await self._observe(fresh)
                break
            except CannotFork:
                fresh = True
            except TransientError as error:
                faults += 1
                if faults == _TRIES:
                    raise InfraError(f"{error} ({_TRIES} tries)") from error
                self._notes.append(f"tried again after a fault of ours: {error}")
                await asyncio.sleep(0.2 * faults)
        attempt = judge(launches.question_of(self._cell), seen)
        for rank, observed in zip(attempt.ranks, seen.ranks, strict=True):
            rank.log = self._shop.folder.write_log(
                self._cell.id, len(self._attempts) + 1, rank.rank, observed.log
            )
        self._refuse_to_blame_torch(attempt)
        self._attempts.append(attempt)
        backend = self._cell.backend
        if attempt.no_evidence:
            if not any(earlier.no_evidence for earlier in self._attempts[:-1]):
                self._notes.append(attempt.no_evidence)
        elif (backend.library, backend.tensors) == ("gloo", "cuda"):
            self._notes.append(_GLOO_CUDA)
        return attempt

    def _refuse_to_blame_torch(self, attempt: Attempt) -> None:
        if fault := fault_of_the_box(attempt):
            raise Untestable(f"NCCL failed because {fault}")
        if _SHARED_GPU in self._notes and attempt.cause and _NO_SUCH_GPU in (attempt.cause.message or ""):
            reason = "there are too few GPUs to give each rank its own, and the script asks for more than one"
            raise Untestable(reason, "world_size")

    async def _observe(self, fresh: bool) -> Observation:
        shop, cell = self._shop, self._cell
        fixed_ports = habits_of(cell.scenario).fixed_ports or cell.scenario in shop.found_to_fix_ports
        shell = cell.scenario.shell
        need = to_reserve(cell.need, list(shop.nodes.ever_seen.values()))
        shared = need != cell.need
        async with (
            shop.scheduler.slots_for(need, takes_turns=fixed_ports or bool(shell)) as ticket,
            contextlib.AsyncExitStack() as stack,
        ):
            sites = self._sites(ticket.lease, shared)
            staged = await all_of(
                [stack.enter_async_context(shop.staging.stage(site, cell, fresh)) for site in sites]
            )
            self._note_where(staged, await shop.staging.proven_build(sites, cell, staged))
            place = await shop.staging.workplace(sites, cell.scenario)
            launch = launches.launch_of(cell, place, shop.config, fresh, fixed_ports)
            before = workplaces.listing(shell, shop.folder.path)
            seen = await run_attempt(
                launch, [each.share for each in staged], partial(setattr, ticket, "idle")
            )
            after = workplaces.listing(shell, shop.folder.path)
            self._note_survivors(seen, dict(zip((site.name for site in sites), ticket.lease, strict=True)))
        self._notes += [_SHARED_GPU] * shared
        self._notes += [*place.notes, *workplaces.note_on_leftovers(before, after)]
        chose_a_port = any(group.fixed_address for group in seen.groups)
        if not fixed_ports and (chose_a_port or any(_PORT_TAKEN.search(f.message) for f in seen.failures)):
            shop.found_to_fix_ports.add(cell.scenario)
            raise TransientError("the script picks its own port, and another cell may have been using it")
        return seen

    def _sites(self, lease: Lease, shared: bool) -> list[Site]:
        """`shared`: the lease has one GPU on each node, for all the ranks there."""
        nodes, sites = self._shop.nodes, []
        for position, (node, slots) in enumerate(lease.items()):
            address = nodes.ever_seen[node].address
            shares_address = sum(other.address == address for other in nodes.ever_seen.values()) > 1
            name = f"{address}/{node[:8]}" if shares_address else address
            ranks_here = len(range(position, self._cell.world_size, len(lease)))
            actors = slots[0].actors_for(ranks_here) if shared else [slot.actor for slot in slots]
            gpus = [gpu for slot in slots for gpu in slot.gpus]
            sites.append(Site(nodes.host(node), address, name, list(actors), gpus))
        return sites

    def _note_survivors(self, seen: Observation, node_ids: dict[str, str]) -> None:
        """While the slots are still ours, so that no other cell gets such a GPU in between."""
        for rank in (rank for rank in seen.ranks if rank.survivors):
            note = f"{SURVIVED}: {listed(rank.survivors)} on {rank.node}"
            if rank.gpus:
                note += f", so its GPU {listed(rank.gpus)} is out of this run. It may need a reset"
            self._notes.append(note)
            self._shop.scheduler.retire(node_ids[rank.node], rank.gpus, note)

    def _note_where(self, staged: list[Staged], build: Build) -> None:
        versions = {each.share.template.facts.torch_version for each in staged}
        if len(versions) > 1:
            raise InfraError(f"the nodes have different builds of torch: {', '.join(sorted(versions))}")
        if len(staged) != self._result.nodes:
            self._result = records.blank_result(self._cell, self._shop.config, len(staged))
        self._result = self._result.model_copy(update={"torch_version": versions.pop(), "build": build})
