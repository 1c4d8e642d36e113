"""A cause names the catalogue's entry that explains it, and never another."""

import catalogue_page
import pytest
from support import matrix

from matrix.spec.conditions import release_of
from matrix.spec.discovery import load_catalogue, load_changes, select
from matrix.store.decisions import RootCause
from matrix.store.results import Cause, CellResult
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


@pytest.mark.parametrize(
    ("old", "new", "keys", "known"),
    [
        ("2.10.0", "2.13.0", {"kind": "random", "call": "trunc_normal_"}, "trunc-normal-rejection"),
        (
            "2.10.0",
            "2.17.0.dev20270101",
            {"kind": "random", "call": "trunc_normal_"},
            "trunc-normal-rejection",
        ),
        ("2.7.1", "2.10.0", {"kind": "random", "call": "trunc_normal_"}, None),
        ("2.7.1", "2.9.1", {"kind": "behaviour", "call": "CosineAnnealingLR.step"}, "cosine-resumed-rate"),
        (
            "2.5.1",
            "2.7.1",
            {"kind": "behaviour", "call": "ScheduleGPipe.step", "ratio": 0.25},
            "pipeline-scale-grads",
        ),
        ("2.5.1", "2.7.1", {"kind": "behaviour", "call": "ScheduleGPipe.step", "ratio": 0.4}, None),
        ("2.1.2", "2.9.1", {"kind": "rounding", "call": "scaled_dot_product_attention"}, None),
    ],
)
def test_a_deliberate_change_is_told_by_its_call_and_releases(old, new, keys, known):
    cause = explained(old, new, keys)
    assert cause.known == known and cause.right_side is None
    assert ("deliberate" in cause.summary) == (cause.next_step != "Look.") == bool(known)


def test_a_change_of_the_cpus_kernels_explains_nothing_on_a_gpu():
    keys = {"kind": "random", "call": "dropout"}
    assert explained("2.5.1", "2.7.1", keys).known == "cpu-random-without-mkl"
    assert explained("2.5.1", "2.7.1", keys, backend="nccl").known is None


def test_a_target_from_before_the_change_needs_no_cure():
    cause = explained("2.13.0", "2.10.0", {"kind": "random", "call": "trunc_normal_"})
    assert cause.summary.endswith("which the target predates.") and cause.next_step == "Look."


def test_an_error_is_matched_by_its_words_and_its_side():
    def failure(owner):
        message = f"{owner}.__init__() got an unexpected keyword argument 'verbose'"
        return Cause(rank=0, kind="exception", exception="TypeError", message=message)

    keys, error = {"kind": "behaviour"}, failure("StepLR")
    assert explained("2.5.1", "2.7.1", keys, error).known == "scheduler-verbose-removed"
    assert explained("2.5.1", "2.7.1", keys, failure("Trainer")).known is None
    cause = RootCause(scenario="job", summary="It fails.", **keys)
    assert with_its_entry(cause, side("2.5.1", cause=error), side("2.7.1"), error).known is None


def test_each_change_has_a_link_a_cure_and_claims_that_agree_with_its_release():
    entries = [row for row in load_changes() if not row.name.variant]
    assert len(entries) >= 25 and not {row.name for row in entries} & {row.name for row in select(["*"])}
    for about in (row.definition for row in entries):
        assert about.source.startswith("https://") and about.instead and about.error
        since = release_of(about.changed_in)
        for claims, is_later in ((about.affects, True), (about.unaffected, False)):
            bounds = [bound for claim in claims for each in claim.torch.alternatives for _, bound in each]
            assert {bound >= since for bound in bounds} == {is_later}, about.title


def test_the_catalogues_page_lists_the_changes_as_they_are():
    assert catalogue_page.PAGE.read_text().endswith("\n".join(catalogue_page.changes_section()))


def test_changes_alone_cannot_be_qualified(tmp_path):
    refused = matrix("qualify", "changes", "--from", "2.7.1", "--to", "2.13.0", "--out", tmp_path / "run")
    assert "a deliberate change decides nothing" in refused.stderr and not (tmp_path / "run").exists()
