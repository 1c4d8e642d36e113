"""The search for the move to blame, against made-up jobs."""

import itertools

import pytest
from builders import cell, qualify, run_of

from matrix.reports.blame import in_words, next_step
from matrix.store.decisions import BlameRun, Move
from matrix.upgrade.blame.outcome import outcome_of
from matrix.upgrade.blame.search import MAX_RUNS, conclude, next_to_try
from matrix.upgrade.sides import Side


def searched(names, breaks, asked=None, brings=None, outcome=lambda moved: None, limit=MAX_RUNS):
    """`breaks`: the sets of moves that make it no-go. `outcome` overrides that."""
    names = names.split()
    moves = [Move(name=name, from_="1", to="2") for name in names]
    runs = [BlameRun(asked=asked or names, moved=names, outcome="no-go", folder=".")]
    while len(runs) <= limit and (wanted := next_to_try(moves, runs)):
        moved = {*wanted, *(other for name in wanted for other in (brings or {}).get(name, "").split())}
        found = outcome(moved) or ("no-go" if any({*each.split()} <= moved for each in breaks) else "go")
        had = [name for name in names if name in moved and found != "incomplete"]
        runs.append(BlameRun(asked=wanted, moved=had, outcome=found, folder=""))
    return conclude("bug", moves, runs)


def answer(new):
    run = run_of(cell("passed", torch="old"), new)
    new.attempts *= 5
    run.cells[0].attempts *= 5
    return qualify(Side(run, "old"), Side(run, "new")), run


def said(*blame):
    qualification, _ = answer(cell("other-failure", torch="new"))
    return " ".join([*in_words(qualification.model_copy(update={"blame": list(blame)})), next_step(blame[0])])


@pytest.mark.parametrize("culprit", range(32))
def test_one_of_many_is_found_within_the_limit(culprit):
    blame = searched(" ".join(f"p{n}" for n in range(32)), [f"p{culprit}"])
    assert (blame.blamed, blame.finding, blame.cut_short) == ([f"p{culprit}"], "alone", None)
    assert len(blame.cleared) == 31


@pytest.mark.parametrize("size", [1, 2, 3])
def test_it_says_only_what_a_run_shows_wherever_it_is_stopped(size):
    names = "torch code a b c"
    for needed, limit in itertools.product(itertools.combinations(names.split(), size), [0, 1, 3, 6, 99]):
        blame = searched(names, [" ".join(needed)], limit=limit)
        assert {*needed} <= {*blame.blamed} and {*blame.cleared}.isdisjoint(blame.blamed)
        assert ("no-go", blame.blamed) in [(run.outcome, run.moved) for run in blame.runs]
        assert blame.blamed == list(needed) or (blame.finding == "not-separated" and blame.cut_short)
        assert limit < 99 or blame.finding == ("alone" if size == 1 else "together")


def test_torch_is_blamed_after_one_run_of_what_it_brought_along():
    blame = searched("torch a b", ["torch"], asked=["torch"])
    assert [run.asked for run in blame.runs[1:]] == [["a", "b"]]
    assert said(blame) == (
        "The change to blame is torch 1 to 2 (which brings along a 1 to 2 and b 1 to 2): with that alone it "
        "is no-go, and with all the other changes it is go. Adapt the job to this torch, or try another."
    )


def test_a_package_that_torch_brought_along_can_be_to_blame():
    blame = searched("torch a b", ["b"], asked=["torch"], brings={"torch": "a b"})
    assert (blame.blamed, blame.cleared) == (["b"], ["a"])
    assert "torch could not be cleared. The target needs b to move" in said(blame)


@pytest.mark.parametrize(("culprit", "along"), [("trainer", ["tokenizers"]), ("tokenizers", [])])
def test_what_is_brought_along_is_named_or_blamed(culprit, along):
    blame = searched("a tokenizers trainer", [culprit], brings={"trainer": "tokenizers"})
    assert (blame.blamed, [each.name for each in blame.along]) == ([culprit], along)


def test_packages_that_bring_each_other_along_are_named_as_a_set():
    blame = searched("a b c", ["b"], brings={"b": "c", "c": "b"})
    assert (blame.blamed, blame.finding, blame.cleared) == (["b", "c"], "not-separated", ["a"])


def test_a_second_culprit_is_not_cleared():
    blame = searched("a b c", ["a", "c"])
    assert blame.blamed == ["a"] and "c" not in blame.cleared
    assert said(blame).endswith("no-go too. Hold a back, or adapt the job, and qualify again.")


@pytest.mark.parametrize("outcome", ["incomplete", "other-no-go"])
def test_a_run_that_shows_nothing_neither_blames_nor_clears(outcome):
    blame = searched("a b", ["a"], outcome=lambda moved: outcome)
    assert (blame.blamed, blame.finding, blame.cleared) == (["a", "b"], "not-separated", [])
    assert "among a 1 to 2 and b 1 to 2, which could not be separated (a run " in said(blame)
    blame = searched("torch a", ["torch"], asked=["torch"], outcome=lambda moved: outcome)
    assert "a could not be cleared (a run " in said(blame)


def test_one_move_takes_no_run():
    blame = searched("code", ["code"])
    assert len(blame.runs) == 1 and said(blame).startswith("The only change is the code.")


def test_each_job_has_its_own_blame():
    other = searched("a b", ["a b"]).model_copy(update={"scenario": "other"})
    text = said(searched("a b", ["b"]), other)
    assert "In bug, the change to blame is b" in text
    assert "In other, it takes a 1 to 2 and b 1 to 2 together" in text


@pytest.mark.parametrize(
    ("verdict", "message", "outcome"),
    [
        ("other-failure", "loss 7 is too large", "no-go"),
        ("other-failure", "no module named a", "other-no-go"),
        ("passed", "", "go"),
        ("untested", "", "incomplete"),
    ],
)
def test_only_the_targets_own_failure_counts(verdict, message, outcome):
    target = answer(cell("other-failure", torch="new", message="loss 9 is too large"))
    assert outcome_of(answer(cell(verdict, torch="new", message=message)), target) == outcome
