"""How the sweep of seeded calls tells two releases apart."""

from sweep_changes.__main__ import report


def test_only_what_changed_for_a_job_that_ran_is_listed():
    nan = float("nan")
    pairs = {
        "same": ([1.0, nan], [1.0, nan]),
        "new": ("AttributeError", [1.0]),
        "gone": ([1.0], "TypeError"),
        "moved": ([2.0, nan], [1.0, nan]),
        "masked": ([nan], [0.0]),
    }
    sides = [
        {"torch": label, "results": {name: pair[at] for name, pair in pairs.items()}}
        for at, label in enumerate("AB")
    ]
    assert list(report(sides)) == [
        "A to B",
        "  gone: now raises TypeError",
        "  moved: gap 5e-01",
        "  masked: other values are finite",
    ]
