"""From the text that two sides' ranks printed to the decision."""

import math
import random
from types import SimpleNamespace

import pytest
from builders import cell, run_of

from matrix.core import limits
from matrix.core.errors import InfraError
from matrix.judging.judge import _series_info
from matrix.reports.numbers import series_in_words
from matrix.spec.numbers import TRAINING_LOSS
from matrix.spec.waivers import Waiver
from matrix.store.results import Attempt, MetricInfo, ScenarioInfo, WorkDone
from matrix.store.series import write_series
from matrix.supervision.in_slot.meter import Meter
from matrix.upgrade.curves import compare_printed_loss
from matrix.upgrade.decision import assess
from matrix.upgrade.pairs import comparison_of
from matrix.upgrade.question import Finding
from matrix.upgrade.sides import Side
from matrix.upgrade.waiving import Waivers


def series_in(text, rank=0, name="loss"):
    meter = Meter(SimpleNamespace(metrics=[(name, None)], probes={}, rank=rank, first_rank=rank))
    meter.take_output(text.encode(), None)
    return meter.finish(None)[0]


def sides(folder, job, name="loss", steps=None):
    """`job(is_new, rank, chance)` gives the lines of a rank. Each side has three attempts."""
    cells, chance = [], random.Random(0)
    for torch in ("old", "new"):
        attempts = []
        for number in range(3):
            texts = ("".join(job(torch == "new", rank, chance)) for rank in range(2))
            series = [each for rank, text in enumerate(texts) for each in series_in(text, rank, name)]
            write_series(folder / (file := f"{torch}{number}.npz"), series)
            found = {"series": [*map(_series_info, series)], "series_file": file}
            work = steps and WorkDone(counts={"optimizer_steps": steps[torch]})
            attempts.append(Attempt(verdict="passed", seconds=1, fresh=True, work=work, **found))
        cells.append(cell("passed", torch=torch, attempts=attempts))
    about = ScenarioInfo(title="bug", metrics={"loss": MetricInfo()} if name == "loss" else {})
    run = run_of(*cells, scenarios={"bug": about})
    return Side(run, "old", folder), Side(run, "new", folder)


def loss(step):
    return f"{1 / (2 + step):.4f}"


def tqdm(values, chance, is_left=True):
    """Its count lags, by as many steps as the clock has it."""
    count = 0
    for step, value in enumerate(values):
        yield f"\r 10%|█   | {count}/30 [00:01<00:02, 3.1it/s, loss={value}]"
        if chance.random() < 0.2:
            count = step + 1
            yield f"\r 10%|█   | {count}/30 [00:01<00:02, 3.1it/s, loss={value}]"
    yield f"\r 99%|████| {len(values)}/30 [00:01<00:00, 3.1it/s, loss={values[-1]}]\n" if is_left else "\r \r"


def keras(chance, epochs=3, worse=0):
    """It draws only some steps."""
    for epoch in range(epochs):
        yield f"Epoch {epoch + 1}/3\n"
        for count in (n for n in range(1, 31) if n in (1, 30) or chance.random() < 0.3):
            value = loss(30 * epoch + count - worse * epoch)
            yield "\b" * 40 + f"\r{count:2}/30 [==>.....] - ETA: {chance.randint(0, 9)}s - loss: {value}"
        yield f"\r30/30 [========] - 1s 9ms/step - loss: {value} - val_loss: 0.5\n"


def bar_stops_early(is_new, rank, chance):
    return tqdm([loss(step) for step in range(3 if is_new else 30)], chance)


def bar_that_never_counts_stops_early(is_new, rank, chance):
    return (f"\r 0%| | 0/30 [00:00<?, ?it/s, loss={loss(step)}]" for step in range(10 if is_new else 30))


def level_bar_stops_early(is_new, rank, chance):
    return tqdm(["0.69"] * (10 if is_new else 30), chance)


def seldom_drawn_bar_stops_early(is_new, rank, chance):
    return (f"\r{n}/30 ━━━━━━ 0s 1ms/step - loss: {loss(n)}" for n in (1, 10 if is_new else 30))


def nan_in_a_bar_behind_a_line(is_new, rank, chance):
    yield "initial loss: 2.3026\n"
    yield from tqdm(["nan" if is_new and step > 5 else loss(step) for step in range(30)], chance)


def unseeded_stops_early(is_new, rank, chance):
    return (f"step {step} loss {chance.gauss(2, 0.02):.5f}\n" for step in range(3 if is_new else 300))


def rank_goes_silent(is_new, rank, chance):
    return (f"step {step} loss {loss(step)}\n" for step in range(0 if is_new and rank else 20))


def keras_stops_early(is_new, rank, chance):
    return keras(chance, epochs=2 if is_new else 3)


def evaluation_is_gone(is_new, rank, chance):
    yield from (f"step {step} loss {loss(step)}\n" for step in range(20))
    yield "" if is_new else "eval loss 0.1234\n"


def drifts_and_then_is_nan(is_new, rank, chance):
    yield from (f"step {step} train loss {loss(step + is_new)}\n" for step in range(20))
    yield f"val loss {math.nan if is_new else 0.1234}\n"


def drifts_and_stops_early(is_new, rank, chance):
    return (f"step {step} loss {loss(step + is_new)}\n" for step in range(10 if is_new else 20))


@pytest.mark.parametrize(
    "job",
    [
        bar_stops_early,
        bar_that_never_counts_stops_early,
        level_bar_stops_early,
        seldom_drawn_bar_stops_early,
        nan_in_a_bar_behind_a_line,
        unseeded_stops_early,
        rank_goes_silent,
        keras_stops_early,
        evaluation_is_gone,
        drifts_and_then_is_nan,
        drifts_and_stops_early,
    ],
)
def test_nan_and_missing_steps_block_whatever_drift_is_waived(tmp_path, job):
    waivers = [Waiver(scenario="bug", reason="It drifts.", metric=each) for each in (None, "loss")]
    decided = assess(*sides(tmp_path, job), waivers).qualification
    assert [(each.metric, each.effect) for each in decided.changes] == [("loss", "no-go")]


def timer_called_loss(is_new, rank, chance):
    for step in range(20):
        yield f"step {step} loss {loss(step)}\n"
        yield f"timers (ms): data 3.1, loss {chance.gauss(4 if is_new else 5, 0.05):.2f}, backward 41.0\n"


def time_per_step(is_new, rank, chance):
    for step in range(20):
        yield f"[{step}/20] loss {loss(step)} | time per step: {chance.randint(80, 89) + 20 * is_new} ms\n"


def time_that_looks_like_a_step(is_new, rank, chance):
    return (
        f"loss {loss(step)} | slowest step: {chance.randint(80, 89) + 20 * is_new}\n" for step in range(20)
    )


def words_that_change(is_new, rank, chance):
    for step in range(20):
        yield f"{'Fri' if is_new else chance.choice(['Wed', 'Thu'])} step {step} loss {loss(step)}\n"


def words_without_end(is_new, rank, chance):
    return (f"{''.join(chance.choices('abcdef', k=9))} loss {loss(step)}\n" for step in range(300))


def bar_that_is_wiped(is_new, rank, chance):
    yield "best loss inf\n"
    yield from tqdm([loss(step) for step in range(30)], chance, is_left=False)


def keras_bar(is_new, rank, chance):
    return keras(chance)


@pytest.mark.parametrize("name", ["loss", TRAINING_LOSS])
@pytest.mark.parametrize(
    "job",
    [
        timer_called_loss,
        time_per_step,
        time_that_looks_like_a_step,
        words_that_change,
        words_without_end,
        bar_that_is_wiped,
        keras_bar,
    ],
)
def test_equal_losses_are_go_whatever_the_clock_did(tmp_path, job, name):
    both = sides(tmp_path, job, name)
    (found,) = assess(*both).qualification.series if name == "loss" else unasked(both)
    assert found.effect == "go"
    assert "equal to the last printed digit (0.0001)" in (found.summary if name == "loss" else found.detail)


def test_drift_in_a_keras_bar_blocks_and_can_be_waived(tmp_path):
    both = sides(tmp_path, lambda is_new, rank, chance: keras(chance, worse=5 * is_new))
    assert assess(*both).qualification.decision == "no-go"
    for metric in (None, "loss"):
        waiver = Waiver(scenario="bug", reason="It drifts.", metric=metric)
        assert assess(*both, [waiver]).qualification.decision == "go"


@pytest.mark.parametrize(
    ("training", "validation", "form"),
    [
        (
            "iter {}: loss {}, time 20.1ms",
            "step {}: train loss 1.2345, val loss {}",
            "step train loss val loss #",
        ),
        (
            "Train: 0 [{}/200 ( 1%)]  Loss: {} (6.9)",
            "Test: [{}/9]  Time: 0.5 (0.5)  Loss: {}",
            "Test Time Loss #",
        ),
        (
            "INFO - step: {}  loss: {}  tps: 1,024",
            "INFO - validate step: {}  loss: {}",
            "INFO validate step loss #",
        ),
        ("step {} loss {} (train)", "step {} loss {} (val)", "step loss # val"),
    ],
)
def test_a_validation_loss_is_not_lost_among_training_losses(tmp_path, training, validation, form):
    def job(is_new, rank, chance):
        for step in range(200):
            yield training.format(step, f"{chance.gauss(2, 0.02):.4f}") + "\n"
            if step % 50 == 49:
                yield validation.format(step, "1.5432" if is_new else "1.4321") + "\n"

    both = sides(tmp_path, job)
    decided = assess(*both).qualification
    assert [each.form for each in decided.series if each.effect != "go"] == [f"lines '{form}'"]
    assert decided.decision == "no-go" and form in decided.changes[0].detail
    assert series_in_words(both[0].run.cells[0])[0].endswith("in 200 values")


def test_a_metric_that_is_only_printed_as_a_time_is_read_if_it_was_asked_for():
    assert [[*each.values] for each in series_in("loss 5.5 ms\n")] == [[5.5]]
    assert series_in("loss 5.5 ms\n", name=TRAINING_LOSS) == ()


def unasked(both):
    (pair,) = comparison_of(*both).pairs
    return [each for each in compare_printed_loss(pair, *pair.stages, *both) if isinstance(each, Finding)]


def test_a_loss_that_nobody_asked_for_is_judged_where_it_is_printed(tmp_path):
    both = sides(tmp_path, drifts_and_then_is_nan, TRAINING_LOSS)
    (found,) = unasked(both)
    assert (found.metric, found.effect, found.is_drift) == (TRAINING_LOSS, "no-go", False)
    assert "as printed, it is nan" in found.detail and series_in_words(both[0].run.cells[0]) == []
    assert unasked(sides(tmp_path, lambda *_: ["done\n"], TRAINING_LOSS)) == []


def test_only_a_metric_that_was_asked_for_can_have_too_many_values(monkeypatch):
    monkeypatch.setattr(limits, "SERIES_POINTS", 2)
    assert [len(each.values) for each in series_in("loss 1\n" * 3, name=TRAINING_LOSS)] == [2]
    with pytest.raises(InfraError, match="limit"):
        series_in("loss 1\n" * 3)


def test_fewer_steps_are_accepted_only_as_other_work_which_accepts_no_drift(tmp_path):
    def waiver(metric):
        return [Waiver(scenario="bug", reason="It is meant.", metric=metric)]

    silent = sides(tmp_path, lambda *_: [], TRAINING_LOSS, steps={"old": 20, "new": 10})
    assert [assess(*silent, waiver(each)).qualification.decision for each in (None, "job.work")] == [
        "no-go",
        "go",
    ]
    both = sides(tmp_path, drifts_and_stops_early, TRAINING_LOSS)
    waivers = Waivers(waiver("job.work"), both[1])
    assert [(each.is_drift, bool(waivers.accepting(each))) for each in unasked(both)] == [
        (False, True),
        (True, False),
    ]
