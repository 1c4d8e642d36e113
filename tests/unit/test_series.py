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
    ],
)
def test_a_value_is_read_however_it_is_printed(line, step, value):
    assert read(line) == [(step, repr(value))]


@pytest.mark.parametrize(
    "text",
    ["loss information 3", "losses 3", "loss_scale 1024", 'File "a.py", line 3, in f\n    loss = 0.5 * x\n'],
)
def test_what_only_looks_like_a_value_is_not_read(text):
    assert read(text, size=1000) == []


def test_a_pattern_may_name_its_step():
    assert read("[5] nll=0.5\n[6] nll=oops", r"\[(?P<step>\d+)\] nll=(\S+)") == [(5, "0.5")]


def judged(old, new, **tolerances):
    sides = ([[Curve(0, np.arange(len(row)), np.array(row, float))] for row in side] for side in (old, new))
    found = series.compare(*sides, MetricInfo(**tolerances), series.Names())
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


def test_thinning_keeps_a_spike_and_a_nan():
    values = np.ones(10**6)
    values[123_456], values[900_000] = 7, math.nan
    line = thinned(Curve(0, np.arange(10**6), values))
    points = dict(zip(line.steps, line.values, strict=True))
    assert len(points) < 700 and (points[123_456], points[900_000]) == (7, None)
