"""Trials of a cell: altered runs, which explain a difference in its training and leave its verdict alone."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InfraError, Untestable
from matrix.core.probes import Probe
from matrix.core.verdicts import Verdict
from matrix.engine import records
from matrix.engine.context import RunContext
from matrix.engine.step_run import StepRunner
from matrix.judging.judge import Outcome
from matrix.planning import trials
from matrix.planning.cells import Cell
from matrix.planning.steps import Step, steps_of
from matrix.store.results import Attempt, CellResult, Trial


async def with_trials(
    context: RunContext, cell: Cell, result: CellResult, wanted: Sequence[tuple[Trial, Cell]]
) -> CellResult:
    """Each trial comes with the cell that sets the standard, whose start it may take."""
    numbered = list(enumerate(wanted, len(result.trials) + 1))
    is_timed = any(trial.kind == "profiled" for trial, _ in wanted)
    try:
        for batch in [[each] for each in numbered] if is_timed else [numbered]:
            runs = (_run(context, cell, control, trial, number) for number, (trial, control) in batch)
            for attempt in await asyncio.gather(*runs, return_exceptions=True):
                if isinstance(attempt, BaseException):
                    raise attempt
                result = result.model_copy(update={"trials": (*result.trials, attempt)})
    except (InfraError, Untestable) as error:
        return result.with_notes(result.coded_notes | {f"a trial could not run: {error}": "cut-short"})
    return result


async def _run(context: RunContext, cell: Cell, control: Cell, trial: Trial, number: int) -> Attempt:
    attempt = None
    with context.checkpoints.temporary() as checkpoint:
        for step, counterpart in zip(steps_of(cell), steps_of(control), strict=True):
            step, given = trials.altered(step, trial), None
            name = f"{cell.id}-trial{'-write' if step.handoff == 'write' else ''}"
            with context.checkpoints.temporary() as exchange:
                if step.gives is not None:
                    giving = trials.altered(counterpart, trial, gives=True)
                    given = await _start(context, control, giving, checkpoint, exchange)
                outcome = await _start(context, cell, step, checkpoint, exchange)
            writing, attempt = attempt, records.with_logs(context.folder, outcome, name, number)
            attempt.trial, attempt.writing = trial, writing
            if given and Probe.TRACE in step.probes:
                attempt.counterpart = records.with_logs(context.folder, given, f"{name}-counterpart", number)
            if attempt.counterpart or attempt.verdict is not Verdict.PASSED:
                break
    assert attempt is not None
    return attempt


async def _start(context: RunContext, cell: Cell, step: Step, checkpoint: Path, exchange: Path) -> Outcome:
    cell = replace(cell, torch=step.torch)
    runner = StepRunner(context, cell, records.blank_result(cell), None if step.gives is None else exchange)
    outcomes, _ = await runner.start(step, checkpoint if step.handoff else None)
    return outcomes[0]
