"""One cell from its first attempt to its verdict."""

import logging
from collections.abc import Awaitable, Collection
from dataclasses import replace
from functools import partial

from matrix.core.errors import BuildError, InfraError, Untestable
from matrix.core.place import Params
from matrix.core.verdicts import Verdict
from matrix.engine import handoff, records
from matrix.engine.check_cells import CheckCells
from matrix.engine.checkpoints import Written
from matrix.engine.checks import Checks
from matrix.engine.context import RunContext
from matrix.engine.step_run import StepRunner
from matrix.judging import sharing, stand_in, tally
from matrix.judging.attempts import conclude
from matrix.judging.judge import Outcome
from matrix.planning.cells import Cell
from matrix.planning.steps import steps_of
from matrix.store.results import Attempt, CellResult
from matrix.supervision.remote import all_of

logger = logging.getLogger(__name__)
_MISHAPS_NOTED = 3
_REPEATS_AT_ONCE = 16
_GLOO_CUDA = (
    "gloo is initialised alike for CPU and CUDA tensors: only the script can ensure that it used CUDA ones"
)


class CellRun:
    def __init__(self, context: RunContext, cell: Cell, so_far: CellResult, alone: bool = False) -> None:
        """`alone`: nothing runs beside it, so its attempts can be measured."""
        self._alone = alone
        self._context, self._cell, self._attempts = context, cell, list(so_far.attempts)
        self._steps = StepRunner(context, cell, so_far)
        self.checks = CheckCells(context.folder, cell)
        self.has_disagreed = False  # an attempt alone, with one in a shared group

    async def run(self, attempts: int, fresh: bool = False, in_doubt: Collection[str] = ()) -> CellResult:
        """`in_doubt`: the ids of the checks for whose sake it runs again."""
        return await self._concluded_after(
            self._attempts_up_to(attempts, fresh, self.checks.settled(in_doubt))
        )

    async def _attempts_up_to(self, attempts: int, fresh: bool, left_out: tuple[Params, ...]) -> None:
        while len(self._attempts) < attempts:
            if self._attempts and self._repeats_side_by_side:
                count = min(attempts - len(self._attempts), _REPEATS_AT_ONCE)
                await all_of([self._attempt(fresh) for _ in range(count)])
            else:
                await self._attempt(fresh, left_out)
            if self._attempts[-1].verdict is Verdict.NOT_APPLICABLE:
                break

    @property
    def _repeats_side_by_side(self) -> bool:
        company = steps_of(self._cell)[0].company
        return company.is_a_job and not company.takes_turns

    async def _concluded_after(self, work: Awaitable[None]) -> CellResult:
        """Add an attempt with fresh interpreters if forks alone have given a surprise."""
        try:
            await work
            if (result := self._concluded()).is_surprise and not any(each.fresh for each in self._attempts):
                await self._attempt(fresh=True)
                return self._concluded()
        except (InfraError, Untestable) as error:
            return self._cut_short(error)
        return result

    def doubts(self, shared: Outcome) -> bool:
        expected = self._steps.result.expected
        return sharing.is_in_doubt(shared.attempt, expected, self._attempts, self._cell.ending_on_gloo)

    async def take_shared(self, outcome: Outcome, steps: StepRunner) -> CellResult:
        """Keep what a shared group made of this cell or, if that is in doubt, an attempt alone."""
        self._steps.ran_with(steps)
        return await self._concluded_after(self._take(outcome))

    async def _take(self, shared: Outcome) -> None:
        if self.doubts(shared):
            return await self._replace(shared.attempt)
        self._keep(
            records.with_logs(self._context.folder, shared, self._cell.id, len(self._attempts) + 1), None
        )

    async def confirm_alone(self) -> CellResult:
        """For a cell that has only run in shared groups."""
        shared, self._attempts = self._attempts, []
        return await self._concluded_after(self._replace(*shared))

    async def _replace(self, shared: Attempt, *later: Attempt) -> None:
        """Run it alone in place of a shared attempt. The later ones stay only if the two agree."""
        if sharing.agree(shared, alone := await self._attempt(shared.fresh)):
            self._attempts += later
        else:
            self.has_disagreed = True
            self._steps.notes[sharing.note_on(shared, alone)] = "not-alone"

    async def _attempt(self, fresh: bool, left_out: tuple[Params, ...] = ()) -> Attempt:
        """The step that decides it is the first that does not pass, or else the last."""
        own_groups = self._context.found_own_groups.setdefault(self._cell.place.without("torch"), set())
        number, checkpoints, written = len(self._attempts) + 1, self._context.checkpoints, None
        checkpoints.moved_on(self._cell, number)
        for step in steps_of(self._cell, fresh):
            if step.handoff == "write":
                written = await handoff.checkpoint_for(self._context, self._cell, step, number)
                self._steps.notes |= dict(zip(written.notes, written.note_codes, strict=False))
                if written.attempt.verdict is not Verdict.PASSED:
                    return self._keep(handoff.without_a_checkpoint(self._cell, written), written)
                continue
            start = partial(self._steps.start, checkpoint=checkpoints.path(written.name) if written else None)
            own, *checks = await Checks(start, own_groups).run(replace(step, done=left_out))
            if own.attempt.verdict is not Verdict.PASSED:
                break
        for outcome in checks:
            if not outcome.check.items() <= self._cell.params.items():
                self.checks.add(outcome)
            elif own.attempt.verdict is Verdict.PASSED:  # the user picked this very check
                own = outcome
        return self._keep(
            records.with_logs(self._context.folder, own, self._cell.id, len(self._attempts) + 1), written
        )

    def _keep(self, attempt: Attempt, written: Written | None) -> Attempt:
        attempt.alone = self._alone
        if written:
            self._note_the_writer(attempt, written)
        logger.debug(
            "attempt %d at %s: %s", len(self._attempts) + 1, self._steps.result.title, attempt.verdict
        )
        self._steps.refuse_to_blame_torch(attempt)
        self._attempts.append(attempt)
        backend = self._cell.backend
        if attempt.work and attempt.verdict is Verdict.PASSED:
            self._steps.notes |= {
                tally.in_words(each): "mishap" for each in attempt.work.mishaps[:_MISHAPS_NOTED]
            }
            if not attempt.stage and (skipped := tally.training_skipped(attempt.work)):
                self._steps.notes[skipped] = "no-training"
        if attempt.no_evidence:
            if not any(earlier.no_evidence for earlier in self._attempts[:-1]):
                self._steps.notes[attempt.no_evidence] = "no-evidence"
        elif backend.is_stand_in and attempt.verdict is Verdict.REPRODUCED:
            self._steps.notes[stand_in.SEEN] = "stand-in"
        elif (backend.library, backend.tensors) == ("gloo", "cuda"):
            self._steps.notes[_GLOO_CUDA] = "gloo-cuda"
        return attempt

    def _note_the_writer(self, attempt: Attempt, written: Written) -> None:
        steps = self._steps
        steps.result = steps.result.model_copy(update={"writer_build": written.build})
        if attempt.stage == "read":
            attempt.writing = written.attempt.model_copy(update={"alone": self._alone})
            if attempt.verdict.fails:
                steps.notes |= handoff.note_on_pythons(written.build, steps.result.build)
        elif self._cell.torch == self._cell.writer:
            steps.result.build, steps.result.torch_version = written.build, written.torch_version

    def _concluded(self) -> CellResult:
        result = self._steps.result.with_notes(self._steps.notes)
        result = conclude(result, self._attempts, self._cell.options.strict)
        if result.reason_code == "shared-gpu" and self._cell.scenario.built_in:
            # Else the catalogue's hangs, in doubt on both sides, would leave every upgrade undecided.
            result.optional = not self._cell.options.strict
        return result

    def _cut_short(self, error: InfraError | Untestable) -> CellResult:
        if any(attempt.verdict.fails for attempt in self._attempts):  # what was seen stands
            self._steps.notes[f"a further attempt could not run: {error}"] = "cut-short"
            return self._concluded()
        result = self._steps.result.with_notes(self._steps.notes).model_copy(
            update={"attempts": self._attempts}
        )
        if isinstance(error, BuildError) and self._cell.torch_is_extra:
            return records.not_run(result, "no-build", str(error), not self._cell.options.strict)
        if isinstance(error, InfraError):
            return records.not_run(result, None, str(error))
        return records.not_run(result, "unfit", str(error), self._cell.options.is_optional(error.axis))
