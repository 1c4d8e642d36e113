"""A cause names the catalogue's entry that explains it, and never another."""

import pytest

from matrix.spec.discovery import load_catalogue, load_changes
from matrix.store.decisions import RootCause
from matrix.store.results import CellResult
from matrix.upgrade.causes.known import with_its_entry

HALVED = {"kind": "behaviour", "phase": "backward", "call": "fully_shard", "ratio": 0.5}


def side(release, backend="gloo", world_size=2, **keys):
    place = {"torch": release, "torch_version": release, "backend": backend, "world_size": world_size}
    return CellResult(id=release, scenario="job", verdict="passed", **place, **keys)


def explained(old, new, keys, error=None, **place):
    cause = RootCause(scenario="job", summary="It differs. By much.", next_step="Look.", **keys)
    return with_its_entry(cause, side(old, **place), side(new, **place), error)


def test_a_fixed_bug_makes_the_target_the_right_side():
    cause = explained("2.7.1", "2.10.0", HALVED)
    assert (cause.known, cause.right_side) == ("fsdp2-grad-not-averaged", "to")
    assert cause.source.endswith("/162338") and cause.evidence[0] == "By much."
    assert cause.summary.startswith("It differs. That is the old side's bug")


def test_a_new_bug_comes_with_its_cure():
    cause = explained("2.10.0", "2.7.1", HALVED | {"ratio": 8.0}, world_size=8)
    assert cause.right_side == "from" and cause.next_step.startswith("Divide the gradients")


@pytest.mark.parametrize(
    ("old", "new", "keys", "place"),
    [
        ("2.7.1", "2.8.0", {}, {}),
        ("2.9.1", "2.10.0", {}, {}),
        ("2.7.1", "2.10.0", {"ratio": 2.0}, {}),
        ("2.7.1", "2.10.0", {"ratio": None}, {}),
        ("2.7.1", "2.10.0", {"kind": "rounding"}, {}),
        ("2.7.1", "2.10.0", {"phase": "forward"}, {}),
        ("2.7.1", "2.10.0", {"call": None}, {}),
        ("2.7.1", "2.10.0", {}, {"backend": "nccl"}),
        ("2.7.1", "2.10.0", {}, {"world_size": 4}),
    ],
)
def test_an_entry_that_fits_only_in_part_is_not_named(old, new, keys, place):
    cause = explained(old, new, HALVED | keys, **place)
    assert (cause.known, cause.next_step) == (None, "Look.")


def test_each_workaround_says_what_to_change():
    for row in (*load_catalogue(), *load_changes()):
        assert row.definition.role != "workaround" or row.definition.instead, row.name
