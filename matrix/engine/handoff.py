"""The first half of an attempt that reads a checkpoint: have it written, on the writer's torch."""

from dataclasses import replace
from functools import partial

from matrix.core.codes import Notes
from matrix.core.errors import Untestable
from matrix.core.verdicts import Verdict
from matrix.engine import checkpoint_transfer, records
from matrix.engine.checkpoints import Written
from matrix.engine.context import RunContext
from matrix.engine.step_run import StepRunner
from matrix.environments.releases import minor_of
from matrix.planning.cells import Cell
from matrix.planning.steps import Step
from matrix.store.results import Attempt, Build


async def checkpoint_for(context: RunContext, reader: Cell, step: Step, number: int) -> Written:
    writer = replace(reader, torch=step.torch)
    return await context.checkpoints.written(
        writer, number, step.fresh, partial(_write, context, writer, step)
    )


async def _write(context: RunContext, writer: Cell, step: Step, name: str) -> Written:
    runner, kept = StepRunner(context, writer, records.blank_result(writer)), context.checkpoints.path(name)
    outcomes, _ = await runner.start(step, kept)
    outcome = next((each for each in outcomes if each.attempt.verdict.fails), outcomes[0])
    attempt = records.with_logs(context.folder, outcome, name, 1)
    runner.refuse_to_blame_torch(attempt)
    if attempt.verdict is Verdict.PASSED and checkpoint_transfer.is_empty(kept):
        raise Untestable(
            f"on torch {step.torch.label}, the job wrote nothing into {{handoff}}; see logs/{name}"
        )
    return Written(
        name=name,
        attempt=attempt,
        torch_version=runner.result.torch_version,
        build=runner.result.build,
        notes=list(runner.notes),
        note_codes=list(runner.notes.values()),
    )


def without_a_checkpoint(reader: Cell, written: Written) -> Attempt:
    """The failure is the writer's own. Another reader was never started, and must not be blamed."""
    failed = written.attempt
    if reader.torch == reader.writer or failed.verdict is Verdict.NOT_APPLICABLE:
        return failed.model_copy()
    assert reader.writer is not None
    return Attempt(
        verdict=Verdict.NOT_APPLICABLE if failed.verdict is Verdict.UNSUPPORTED else Verdict.UNTESTED,
        seconds=0,
        fresh=failed.fresh,
        stage="write",
        reason=f"torch {reader.writer.label} could not write the checkpoint",
        reason_code="not-reached",
    )


def note_on_pythons(writer: Build | None, reader: Build | None) -> Notes:
    was, now = (minor_of(build.python) if build else "" for build in (writer, reader))
    note = f"this may come from Python, and not from torch: it was written on Python {was} and read on {now}"
    return {note: "other-python"} if was != now else {}
