"""One cell from its first attempt to its verdict."""

import asyncio
import logging
import re
from functools import partial

from matrix.engine import leftovers, records
from matrix.engine.context import RunContext
from matrix.engine.node_setup import CannotFork
from matrix.engine.probe import fault_of_the_box
from matrix.errors import BuildError, InfraError, TransientError, Untestable
from matrix.judging.attempts import SURVIVED, conclude
from matrix.judging.judge import Criteria, judge
from matrix.observation import Observation
from matrix.planning.cells import Cell
from matrix.planning.steps import Step, steps_of
from matrix.planning.uncalled_tests import uncalled_tests
from matrix.store.results import Attempt, Build, CellResult
from matrix.supervision.in_driver.attempt import run_step
from matrix.supervision.in_driver.share import NodeShare
from matrix.text import listed
from matrix.verdicts import Verdict

logger = logging.getLogger(__name__)
_TRIES = 4
_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE", re.I)
_SHARED_GPU = "its ranks shared a GPU, each with LOCAL_RANK 0, as if each had a node of its own"
_NO_SUCH_GPU = "invalid device ordinal"
_GLOO_CUDA = (
    "gloo is initialised alike for CPU and CUDA tensors: only the script can ensure that it used CUDA ones"
)


class CellRun:
    def __init__(self, context: RunContext, cell: Cell, so_far: CellResult) -> None:
        self._context, self._cell, self._result = context, cell, so_far
        self._attempts = list(so_far.attempts)
        self._notes = list(so_far.notes)

    async def run(self, attempts: int, fresh: bool = False) -> CellResult:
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
            return records.not_run(result, Verdict.UNTESTED, str(error), not self._cell.config.strict)
        if isinstance(error, InfraError):
            return records.not_run(result, Verdict.INFRA_ERROR, str(error))
        return records.not_run(
            result, Verdict.UNTESTED, str(error), self._cell.config.is_optional(error.axis)
        )

    async def _attempt(self, fresh: bool) -> Attempt:
        """The step that decides it is the first that does not pass, or else the last."""
        for step in steps_of(self._cell, fresh):
            seen = await self._observe_patiently(step)
            (outcome,) = judge(self._criteria(step), seen)
            if (attempt := outcome.attempt).verdict is not Verdict.PASSED:
                break
        number = len(self._attempts) + 1
        logger.debug("attempt %d at %s: %s", number, self._result.title, attempt.verdict)
        for rank, observed in zip(attempt.ranks, seen.ranks, strict=True):
            rank.log = self._context.folder.write_log(self._cell.id, number, rank.rank, observed.log)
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

    def _criteria(self, step: Step) -> Criteria:
        scenario = self._cell.scenario
        definition = scenario.definition
        signatures = definition.error, definition.unsupported
        return Criteria(
            step.backend,
            step.device,
            step.world_size,
            *signatures,
            definition.needs_group,
            uncalled_tests(scenario),
        )

    async def _observe_patiently(self, step: Step) -> Observation:
        """Our own faults are tried again. Whatever the scenario did is kept."""
        faults = 0
        while True:
            if self._cell.scenario in self._context.found_to_fix_ports:
                step = step.with_fixed_ports()
            try:
                return await self._observe(step)
            except CannotFork:
                step = step.started_fresh()
            except TransientError as error:
                faults += 1
                if faults == _TRIES:
                    raise InfraError(f"{error} ({_TRIES} tries)") from error
                self._notes.append(f"tried again after a fault of ours: {error}")
                await asyncio.sleep(0.2 * faults)

    async def _observe(self, step: Step) -> Observation:
        context, scenario = self._context, self._cell.scenario
        async with (
            context.scheduler.slots_for(self._cell.need, step.takes_turns) as reservation,
            context.setup.ready(shares := reservation.shares, step) as placement,
        ):
            logger.debug("starting %s", self._result.title)
            self._note_where(len(shares), *await context.setup.proven_build(placement, step))
            folder = await context.setup.working_folder(shares, scenario)
            before = leftovers.listing(scenario.shell, context.folder.path)
            seen = await run_step(step, folder, placement, on_idle=partial(setattr, reservation, "idle"))
            after = leftovers.listing(scenario.shell, context.folder.path)
            self._note_survivors(seen, shares)
        self._notes += [_SHARED_GPU] * (reservation.need != self._cell.need)
        self._notes += [*folder.notes, *leftovers.note_on_leftovers(before, after)]
        chose_a_port = any(group.fixed_address for group in seen.groups)
        if not step.fixed_ports and (
            chose_a_port or any(_PORT_TAKEN.search(f.message) for f in seen.failures)
        ):
            context.found_to_fix_ports.add(scenario)
            raise TransientError("the script picks its own port, and another cell may have been using it")
        return seen

    def _note_survivors(self, seen: Observation, shares: list[NodeShare]) -> None:
        """While the slots are still ours, so that no other cell gets such a GPU in between."""
        node_ids = {share.name: share.node for share in shares}
        for rank in (rank for rank in seen.ranks if rank.survivors):
            note = f"{SURVIVED}: {listed(rank.survivors)} on {rank.node}"
            if rank.gpus:
                note += f", so its GPU {listed(rank.gpus)} is out of this run. It may need a reset"
            self._notes.append(note)
            self._context.scheduler.retire(node_ids[rank.node], rank.gpus, note)

    def _note_where(self, nodes: int, torch_version: str, build: Build) -> None:
        if nodes != self._result.nodes:
            self._result = records.blank_result(self._cell, nodes)
        self._result = self._result.model_copy(update={"torch_version": torch_version, "build": build})
