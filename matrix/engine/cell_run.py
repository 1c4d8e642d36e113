"""One cell from its first attempt to its verdict."""

import asyncio
import logging
import re
from collections.abc import Collection
from dataclasses import replace

from matrix.engine import leftovers, records
from matrix.engine.checks import Checks
from matrix.engine.context import RunContext
from matrix.engine.node_setup import CannotFork
from matrix.engine.probe import fault_of_the_box
from matrix.errors import BuildError, InfraError, TransientError, Untestable
from matrix.judging.attempts import LEFT_OUT, SURVIVED, conclude
from matrix.judging.judge import SKIPPED, Criteria, Outcome, judge
from matrix.observation import Observation
from matrix.place import Params
from matrix.planning.cells import Cell
from matrix.planning.steps import Step, steps_of
from matrix.planning.uncalled_tests import uncalled_tests
from matrix.store.results import Attempt, Build, CellResult
from matrix.supervision.in_driver.attempt import run_step
from matrix.supervision.in_driver.share import NodeShare
from matrix.text import listed, some_of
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
        self._checks: dict[Params, list[Attempt]] = {}  # the new attempts of each
        self._left_out: tuple[Params, ...] = ()

    def checks(self) -> list[CellResult]:
        """The cells of the checks that have had new attempts."""
        return [self._conclude_check(check, attempts) for check, attempts in self._checks.items()]

    async def run(self, attempts: int, fresh: bool = False, in_doubt: Collection[str] = ()) -> CellResult:
        """With `in_doubt`, other failing checks are left out. Passing ones run: they may set the scene."""
        stored = (
            self._context.folder.state.cells.values() if in_doubt and self._cell.id not in in_doubt else ()
        )
        settled = [
            c for c in stored if c.part_of == self._cell.id and c.verdict.fails and c.id not in in_doubt
        ]
        self._left_out = tuple(Params(each.params.items() - self._cell.params.items()) for each in settled)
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
        own = {"notes": list(dict.fromkeys(self._notes)), "is_a_check": bool(steps_of(self._cell)[0].only)}
        return self._excusing_a_skip(conclude(self._result.model_copy(update=own), self._attempts))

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
        own_groups = self._context.found_own_groups.setdefault(self._cell.place.without("torch"), set())
        for step in steps_of(self._cell, fresh):
            own, *checks = await Checks(self._start, own_groups).run(replace(step, done=self._left_out))
            if own.attempt.verdict is not Verdict.PASSED:
                break
        self._refuse_to_blame_torch(own.attempt)
        for outcome in checks:
            if outcome.check.items() <= self._cell.params.items():  # the user picked this very check
                own = outcome if own.attempt.verdict is Verdict.PASSED else own
            else:
                self._keep_check(outcome)
        attempt = self._with_logs(own, self._cell, len(self._attempts) + 1)
        logger.debug("attempt %d at %s: %s", len(self._attempts) + 1, self._result.title, attempt.verdict)
        self._attempts.append(attempt)
        self._note_what_the_copy_lacks([own, *checks])
        backend = self._cell.backend
        if attempt.no_evidence:
            if not any(earlier.no_evidence for earlier in self._attempts[:-1]):
                self._notes.append(attempt.no_evidence)
        elif (backend.library, backend.tensors) == ("gloo", "cuda"):
            self._notes.append(_GLOO_CUDA)
        return attempt

    async def _start(self, step: Step) -> tuple[list[Outcome], list[Params]]:
        seen = await self._observe_patiently(step)
        if other := {version for rank in seen.ranks for version in rank.torch_versions} - {
            self._result.torch_version
        }:
            if step.project:  # as after `source .venv/bin/activate`
                raise Untestable(
                    f"the job imported torch {listed(sorted(other))}, and not the one under test"
                )
        outcomes = judge(self._criteria(step), seen)
        for outcome in outcomes:
            outcome.attempt.launch = "self" if step.program.starts_own_ranks else "ranks"
        return outcomes, [check for rank in seen.ranks for check in rank.announced]

    def _with_logs(self, outcome: Outcome, cell: Cell, number: int) -> Attempt:
        shared: dict[int, str] = {}  # the ranks of one launcher have the very same text
        for rank, log in zip(outcome.attempt.ranks, outcome.logs, strict=True):
            if log or not outcome.check:
                if not log or id(log) not in shared:
                    shared[id(log)] = self._context.folder.write_log(cell.id, number, rank.rank, log)
                rank.log = shared[id(log)]
        return outcome.attempt

    def _cell_of(self, check: Params) -> Cell:
        return replace(self._cell, params=Params(self._cell.params | check))

    def _earlier_attempts(self, cell: Cell) -> list[Attempt]:
        stored = self._context.folder.state.cells.get(cell.id)
        return stored.attempts if stored and stored.part_of == self._cell.id else []

    def _keep_check(self, outcome: Outcome) -> None:
        cell, attempts = self._cell_of(outcome.check), self._checks.setdefault(outcome.check, [])
        attempts.append(self._with_logs(outcome, cell, len(self._earlier_attempts(cell)) + len(attempts) + 1))

    def _conclude_check(self, check: Params, attempts: list[Attempt]) -> CellResult:
        cell, own = self._cell_of(check), self._concluded() if self._attempts else self._result
        shared = {
            "torch_version": own.torch_version,
            "build": own.build,
            "notes": own.notes,
            "part_of": own.id,
        }
        blank = records.blank_result(cell, own.nodes).model_copy(
            update=shared | {"checked": True, "is_a_check": True}
        )
        return self._excusing_a_skip(conclude(blank, [*self._earlier_attempts(cell), *attempts]))

    def _excusing_a_skip(self, result: CellResult) -> CellResult:
        """Like a missing GPU, a skip narrows the scope, unless the other side of an upgrade ran."""
        is_a_skip = result.verdict is Verdict.UNTESTED and (result.reason or "").startswith(SKIPPED)
        return result.model_copy(update={"optional": is_a_skip and not self._cell.config.strict})

    def _note_what_the_copy_lacks(self, outcomes: list[Outcome]) -> None:
        project = self._cell.scenario.project
        said = "\n".join(each.attempt.cause.message or "" for each in outcomes if each.attempt.cause)
        if project and (
            named := [n for n in project.ignored if re.search(rf"(?<![\w.-]){re.escape(n)}(?![\w.-])", said)]
        ):
            self._notes.append(f"{LEFT_OUT}: {some_of(named)}. If the job needs that, give --link {named[0]}")

    def _refuse_to_blame_torch(self, attempt: Attempt) -> None:
        if fault := fault_of_the_box(attempt):
            raise Untestable(f"NCCL failed because {fault}")
        if _SHARED_GPU in self._notes and attempt.cause and _NO_SUCH_GPU in (attempt.cause.message or ""):
            reason = "there are too few GPUs to give each rank its own, and the script asks for more than one"
            raise Untestable(reason, "world_size")

    def _criteria(self, step: Step) -> Criteria:
        scenario = self._cell.scenario
        definition = scenario.definition
        is_a_suite = step.program.check_param is not None
        return Criteria(
            backend=step.backend,
            device=step.device,
            world_size=step.world_size,
            error=definition.error,
            unsupported=definition.unsupported,
            needs_group=definition.needs_group and not is_a_suite,
            uncalled_tests=uncalled_tests(scenario),
            any_group=is_a_suite,
            size_given=step.size_given_to_ranks,
            stops_at=step.stops_at,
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
        need = self._cell.need
        if step.program.starts_own_ranks and not step.program.spans_nodes:
            need = replace(need, nodes=1, allowed_nodes=None)
        async with (
            context.scheduler.slots_for(need, step.takes_turns) as reservation,
            context.setup.ready(shares := reservation.shares, step) as placement,
        ):
            logger.debug("starting %s", self._result.title)
            self._note_where(len(shares), *await context.setup.proven_build(placement, step))
            folder = await context.setup.working_folder(shares, scenario)
            before = leftovers.listing(scenario.shell, context.folder.path)
            with context.console.running(self._result.title) as show:

                def watcher(idle: bool, latest: str) -> None:
                    reservation.idle = idle
                    show(latest)

                seen = await run_step(step, folder, placement, watcher)
            after = leftovers.listing(scenario.shell, context.folder.path)
            self._note_survivors(seen, shares)
        self._notes += [_SHARED_GPU] * (reservation.need != need)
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
