"""Reading numbers from what jobs print, and judging two sides' series."""

import math

import numpy as np
import pytest

from matrix.core.observation import NO_STEP
from matrix.store.results import MetricInfo
from matrix.store.series import Curve
from matrix.supervision.in_slot.printed_numbers import PrintedNumbers, pattern_for
from matrix.upgrade.curves import thinned
from matrix.upgrade.statistics import series


def read(text, pattern=None, size=7):
    reader, data = PrintedNumbers({"loss": pattern_for("loss", pattern)}), text.encode()
    for at in range(0, len(data), size):
        reader.add(data[at : at + size])
    reader.finish()
    found = reader.in_lines["loss"] or reader.in_bars["loss"]
    return [
        (None if step == NO_STEP else step, repr(value))
        for step, value in zip(found.steps, found.values, strict=True)
    ]


@pytest.mark.parametrize(
    ("line", "step", "value"),
    [
        ("step 3 loss 0.31", 3, 0.31),
        ("iter=12, Loss=1e-05, lr=0.1\r\n", 12, 1e-5),
        ("{'loss': '0.3', 'grad_norm': '1.2', 'epoch': '0.5'}", None, 0.3),
        ('{"step": 7, "loss": -2.5E+3}', 7, -2500.0),
        ("\x1b[31mstep:  4  \x1b[32mloss:  8.1234\x1b[39m", 4, 8.1234),
        ("loss: tensor(0.25, grad_fn=<Mean>)", None, 0.25),
        ("loss 1,234.5", None, 1234.5),
        ("val_loss 9 eval/loss 9 loss 2.", None, 2.0),
        ("step 2 loss nan", 2, math.nan),
        ("étape loss=-inf", None, -math.inf),
        (" 40%|████      | 4/10 [00:01<00:02,  3.1it/s, loss=0.75]", 4, 0.75),
        ("\b\b\r 3/30 [==>......] - ETA: 1s - loss: 0.31\b\b", 3, 0.31),
        (
            "\x1b[1m 3/30\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━━\x1b[0m \x1b[1m1s\x1b[0m 9ms/step - loss: 0.31",
            3,
            0.31,
        ),
        ("      3/Unknown - 1s 20ms/step - loss: 0.31", 3, 0.31),
        ("loss 0.31 | time per step: 80 ms", None, 0.31),
        ("step 12.5 ms, iter 4, loss 0.31", 4, 0.31),
        ("iter 7: loss 4.1234, time 20.11ms, mfu 0.01%", 7, 4.1234),
        ("Test: [   0/9]  Time: 0.512 (0.512)  Loss:   6.912 ( 6.912)  Acc@1: 0.0", None, 6.912),
        ("iteration 3/ 10 | elapsed time per iteration (ms): 100.2 | lm loss: 3.1E+00 |", 3, 3.1),
        ("step 3 | 120 ms | loss 0.31 ms/batch 20", 3, 0.31),
    ],
)
def test_a_value_is_read_however_it_is_printed(line, step, value):
    assert read(line) == [(step, repr(value))]


@pytest.mark.parametrize(
    "text",
    [
        *("loss information 3", "losses 3", "loss_scale 1024"),
        'File "a.py", line 3, in f\n    loss = 0.5 * x\n',
        "timers (ms): data 3.1, forward 20.2, loss 5.01, backward 41.0",
        "step 3 time (ms) | forward: 20.2 | loss: 5.01",
        "[profile] fwd=20.2 loss=5.01",
        "time spent in loss: 5.01",
        "forward 20ms, loss 5.01ms",
        "forward 0.2 s, loss 0.01 s, backward 0.4 s",
    ],
)
def test_what_only_looks_like_a_value_is_not_read(text):
    assert read(text, size=1000) == []


def test_a_pattern_may_name_its_step():
    assert read("[5] nll=0.5\n[6] nll=oops", r"\[(?P<step>\d+)\] nll=(\S+)") == [(5, "0.5")]


def curves(rows):
    return [[Curve(0, np.arange(len(row)), np.array(row, float))] for row in rows]


def judgement(old, new, metric=None, **more):
    return series.compare(curves(old), curves(new), metric or MetricInfo(), series.Names(), **more)


def judged(old, new, **tolerances):
    found = judgement(old, new, MetricInfo(**tolerances))
    return found.effect, found.step


FALLING = [round(5 / (1 + step) + 1, 4) for step in range(50)]


def changed(step, value):
    return [*FALLING[:step], value, *FALLING[step + 1 :]]


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ([FALLING], [FALLING], ("go", None)),
        ([FALLING] * 3, [changed(9, 1.5001)] * 3, ("go", None)),  # the last printed digit tips
        ([FALLING] * 3, [changed(9, 1.501)] * 3, ("no-go", 9)),
        ([FALLING], [changed(9, 1.501)], ("incomplete", 9)),
        ([FALLING], [changed(20, math.inf)], ("no-go", 20)),
        ([changed(3, math.inf)] * 3, [changed(3, math.inf)] * 3, ("go", None)),
        ([changed(49, math.nan)] * 3, [changed(49, math.nan)] * 3, ("incomplete", None)),
        ([[0, 0, 0]] * 3, [[0, 0, 1]] * 3, ("no-go", 2)),
    ],
)
def test_a_seeded_job_is_held_tightly(old, new, wanted):
    assert judged(old, new) == wanted


def test_a_given_tolerance_replaces_ours():
    assert judged([FALLING] * 3, [changed(9, 1.51)] * 3, rtol=0.01) == ("go", None)
    assert judged([FALLING] * 3, [changed(9, 1.5001)] * 3, rtol=0, atol=0) == ("no-go", 9)


def wandering(random, attempts, noise, shift=0.0):
    """Each attempt has its own offset and its own drift, as runs from other seeds have."""
    walks = random.normal(size=(attempts, 50)).cumsum(axis=1) / 7 + random.normal(size=(attempts, 1))
    return np.array(FALLING) + shift + noise * walks


def test_noise_is_seldom_blamed_on_torch_and_never_hides_a_change_as_go():
    random = np.random.default_rng(0)

    def effects(*sizes):
        return [judged(wandering(random, 5, sizes[0]), wandering(random, 5, *sizes))[0] for _ in range(50)]

    assert effects(0.005).count("go") >= 48
    assert set(effects(0.005, 0.2)) == {"no-go"}
    assert effects(0.5).count("incomplete") >= 48


def test_few_digits_prove_little():
    old = [round(2.3 / (1 + step), 2) for step in range(10)] + [0.02] * 10
    assert judged([old] * 3, [old[:10] + [0.03] * 10] * 3) == ("incomplete", 10)
    assert judged([old] * 3, [[*old[:10], 0.03, *old[11:]]] * 3) == ("go", None)
    assert judged([[0.5]] * 3, [[0.6]] * 3) == ("incomplete", 0)
    assert judgement([old], [old]).summary == "equal to the last printed digit (0.01), in 20 values"
    assert judgement([[1 / 3, 1 / 7]], [[1 / 3, 1 / 7]]).summary == "identical, in 2 values"


def unseeded(random, attempts, length=200, noise=0.05, by_seed=0.01):
    """A loss that falls to a twentieth, so that the first steps outweigh the rest."""
    falling = 10 * np.exp(-np.arange(length) / (length / 8)) + 0.5
    return falling * random.normal(1, noise, (attempts, length)) * random.normal(1, by_seed, (attempts, 1))


def settled(old, new, **more):
    """Take further attempts for as long as the judgement asks, as `qualify` does."""
    for count in (1, 3, 5, 10):
        if (found := judgement(old[:count], new[:count], **more)).attempts_up_to <= count:
            break
    return found


def times(rows, factor, start, end=None):
    rows[:, start:end] *= factor
    return rows


@pytest.mark.parametrize(
    ("fault", "is_drift"),
    [
        pytest.param(lambda rows: rows[:, :20], False, id="stops early"),
        pytest.param(lambda rows: times(rows, math.nan, 189), False, id="NaN near the end"),
        pytest.param(lambda rows: times(rows, 1.3, 100), True, id="second half is worse"),
        pytest.param(lambda rows: times(rows, 2, -2), True, id="blows up at the end"),
        pytest.param(lambda rows: times(rows, 3, 120, 122), True, id="has a spike"),
    ],
)
def test_noise_hides_no_fault(fault, is_drift):
    random = np.random.default_rng(1)
    found = [settled(unseeded(random, 10), fault(unseeded(random, 10))) for _ in range(3)]
    assert {(each.effect, each.is_drift) for each in found} == {("no-go", is_drift)}


@pytest.mark.parametrize(("by_seed", "wanted"), [(0.01, "go"), (0.2, "incomplete")])
def test_a_healthy_job_is_go_unless_its_seed_shifts_it_too_far_to_tell(by_seed, wanted):
    random = np.random.default_rng(2)
    sides = ([unseeded(random, 10, by_seed=by_seed) for _ in range(2)] for _ in range(8))
    assert {settled(*each).effect for each in sides} == {wanted}


def test_a_narrower_margin_needs_more_evidence():
    old, new = np.split(unseeded(np.random.default_rng(3), 20, by_seed=0.02), 2)
    assert [settled(old, new, margin=each).effect for each in (0.05, 0.01)] == ["go", "incomplete"]


def test_a_job_whose_length_varies_must_still_get_about_as_far():
    random = np.random.default_rng(4)
    old, new = ([row[: random.integers(170, 200)] for row in unseeded(random, 10)] for _ in range(2))
    assert settled(old, new).effect == "go"
    found = settled(old, [row[:20] for row in new])
    assert (found.effect, found.is_drift) == ("no-go", False)


def test_nan_at_some_steps_of_both_sides_excuses_no_more_of_it():
    old = changed(3, math.inf)
    for new in ([*old[:20], math.nan, *old[21:]], [*old[:20], *[math.nan] * 20, *old[40:]]):
        found = judgement([old] * 3, [new] * 3)
        assert (found.effect, found.step, found.is_drift) == ("no-go", 20, False)


def test_a_nudge_says_how_large_rounding_is_by_each_step():
    old, grows = 1 + 1 / np.arange(3, 23), 1e-4 * 1.3 ** np.arange(20)
    rounding = series.Rounding(0, curves([old + grows]))
    assert judgement([old], [old - 5.9 * np.append(grows[1:], grows[-1])], rounding=rounding).effect == "go"
    found = judgement([old], [old + 0.005], rounding=rounding)
    assert (found.effect, found.step, found.attempts_up_to) == ("no-go", 0, 0)
    assert judgement([old], [old + grows], MetricInfo(rtol=0), rounding=rounding).effect == "no-go"
    assert judgement([old], [old * 1.001], rounding=series.Rounding(0.002, ())).effect == "go"


def test_thinning_keeps_a_spike_and_a_nan():
    values = np.ones(10**6)
    values[123_456], values[900_000] = 7, math.nan
    line = thinned(Curve(0, np.arange(10**6), values))
    points = dict(zip(line.steps, line.values, strict=True))
    assert len(points) < 700 and (points[123_456], points[900_000]) == (7, None)
