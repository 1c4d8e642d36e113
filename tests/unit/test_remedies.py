"""The search for a version that works, the switches that a symptom calls for, and the report of cures."""

import itertools

import pytest

from matrix.reports.listing import as_lines
from matrix.reports.remedies import listing
from matrix.store.decisions import Qualification
from matrix.store.remedies import NotTried, Remedy, RemedySearch
from matrix.upgrade.remedies.amendments import OtherPatch, OtherVersion, size_of
from matrix.upgrade.remedies.switches import BY_NAME, called_for
from matrix.upgrade.remedies.versions import GO, nearest_cure, next_place, passed_over


def searched(versions):
    """A letter for each version: + works, and the others are ways of failing. The first is the target's."""
    outcomes = {0: versions[0]}
    while place := next_place(outcomes, lambda place: min(place, len(versions) - 1)):
        assert place not in outcomes
        outcomes[place] = GO if versions[place] == "+" else versions[place]
    return outcomes


@pytest.mark.parametrize(
    "versions",
    [
        "a+",
        "aa++b",  # the newest is broken for another reason
        "aaaaa+bbbbbbbbbbbbbbbbbbbbbbb",
        "aau+u++++",  # some cannot be installed
        "abbbbbbbbbbbbbbbbb+++++++++++++cccc",  # the first to get past the break has another
        "aaaaaa+aa",  # the break came back
        "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa+uuuuuuuuuuuuuuuuuuuuuuuuuuuuuuuu",
    ],
)
def test_the_oldest_version_that_works_is_found(versions):
    assert nearest_cure(searched(versions)) == versions.index("+")


def test_a_hundred_versions_take_few_tries():
    for first in range(1, 101):
        outcomes = searched("a" * first + "+" * (101 - first))
        assert nearest_cure(outcomes) == first and len(outcomes) - 1 <= 14
    assert len(searched("a" * 101)) - 1 == 8


def test_where_no_version_was_passed_over_the_cure_is_the_oldest():
    for rest in itertools.product("ab+", repeat=7):
        outcomes = searched(versions := "a" + "".join(rest))
        assert not passed_over(outcomes)
        assert nearest_cure(outcomes) == (versions.index("+") if "+" in versions else None)
    assert passed_over(searched("a" * 20 + "+"))


def test_a_switch_needs_its_symptom_and_a_torch_that_has_it():
    def names(text, release):
        return [each.name for each in called_for(text, release)]

    refused = "Weights only load failed. Unsupported global: GLOBAL argparse.Namespace was not allowed"
    assert names(refused, (2, 7, 1)) == ["allow-namespace", "no-weights-only"]
    assert names("ScheduleGPipe.step", (2, 7, 1)) == ["unscaled-gradients"]
    assert not names("ScheduleGPipe.step", (2, 6, 0)) and not names("ValueError: LRScheduler", (2, 13, 0))


def test_a_cure_that_costs_safety_comes_last():
    near, far = OtherVersion("kit", "2", distance=1), OtherVersion("kit", "0.1", distance=3)
    safe, unsafe = BY_NAME["no-libuv"], BY_NAME["no-weights-only"]
    ranked = [[near], [far], [OtherPatch("2.7.0")], [safe], [near, safe], [unsafe], [unsafe, near]]
    assert sorted(reversed(ranked), key=size_of) == ranked


def said(cures, *left):
    search = RemedySearch(not_tried=[NotTried(what=what, why=why, detail=why) for what, why in left])
    answer = Qualification(
        decision="no-go",
        scope="",
        from_="a",
        to="b",
        compared=1,
        changes=[],
        remedies=cures,
        remedy_search=search,
    )
    return " ".join(" ".join(as_lines(listing(answer))).split())


def test_the_report_marks_an_unsafe_cure_and_says_what_was_left():
    cure = Remedy(change="X=1", decision="go", costs_safety=True, caution="files can run code.")
    left = ("another NCCL", "no-gpu"), ("newer versions of kit", "time"), ("torch==2.7.0", "time")
    assert "X=1 UNSAFE: files can run code." in (text := said([cure], *left))
    assert text.endswith("Not tried: newer versions of kit and torch==2.7.0, as time.")
    assert (text := said([], *left)).startswith("No cure") and text.endswith("another NCCL, as no-gpu.")
