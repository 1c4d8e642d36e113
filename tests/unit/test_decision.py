"""The table that decides an upgrade, and how attempts that disagree are weighed."""

import itertools
import random
import re

import pytest
from builders import cell, qualify, run_of
from support import REPOSITORY

from matrix.judging.attempts import conclude
from matrix.judging.outcomes import OutcomeKind
from matrix.spec.waivers import Waiver
from matrix.store.results import Attempt, Cause, CellResult, Initialised, RankResult, ScenarioInfo
from matrix.upgrade.decision import assess
from matrix.upgrade.outcome_table import RULINGS, TABLE
from matrix.upgrade.sides import Side
from matrix.upgrade.verdict_change import classify

NAMES = [outcome.value for outcome in OutcomeKind]
KINDS = {
    "error": "exception",
    "wrong": "exception",
    "refused": "exception",
    "crash": "signal",
    "hang": "hang",
}
NOT_RAN = {
    "ruled-out": {"verdict": "not-applicable"},
    "skipped": {"verdict": "untested", "optional": True},
    "not-run": {"verdict": "infra-error"},
}


def attempt(name, fresh=True, message="boom"):
    manner = name.removeprefix("bug-")
    verdicts = {"passed": "passed", "nothing": "passed", "refused": "unsupported"}
    return Attempt(
        verdict=verdicts.get(name, "reproduced" if name != manner else "other-failure"),
        seconds=0,
        fresh=fresh,
        cause=Cause(rank=0, kind=KINDS[manner], message=message) if manner in KINDS else None,
        quiet=manner in ("wrong", "hang"),
        no_evidence="no group" if name == "nothing" else None,
        initialised=[] if name == "nothing" else [Initialised(backend="gloo", world_size=2)],
    )


def side(*attempts, **keys):
    if attempts[0] in NAMES and attempts[0] in NOT_RAN:
        return cell(**NOT_RAN[attempts[0]], **keys)
    return conclude(cell("untested", **keys), [attempt(a) if isinstance(a, str) else a for a in attempts])


def decide(before, after, waivers=(), **keys):
    return qualify(Side(run_of(*before), "2.7.1"), Side(run_of(*after, **keys), "2.7.1"), waivers)


def rule_in_words(old, new):
    """The decision as docs/qualify.md gives it in sentences, written without the table."""
    harm = {"refused": 1, "error": 1, "crash": 2, "hang": 3, "wrong": 4}
    was, now = (harm.get(name.removeprefix("bug-"), 0) for name in (old, new))
    if "not-run" in (old, new) or new == "nothing":
        return "incomplete"
    if new == "ruled-out":
        return "go"
    if new == "skipped":
        return "go" if old in NOT_RAN else "incomplete"
    if new == "passed":
        return "incomplete" if old == "nothing" else "go"
    if old == "skipped":
        return "incomplete"
    if old in ("passed", "nothing") or now > max(was, 1):
        return "no-go"
    if new in ("crash", "hang") and old.startswith("bug-"):
        return "no-go"
    return "incomplete" if new in ("error", "crash", "hang") else "go"


@pytest.mark.parametrize("attempts", [1, 5])
def test_every_pair_of_outcomes(attempts):
    for old, new in itertools.product(NAMES, repeat=2):
        before, after = side(*[old] * attempts), side(*[new] * attempts)
        wanted = rule_in_words(old, new)
        assert classify(before, after).effect == TABLE[OutcomeKind(old)][OutcomeKind(new)][1] == wanted, (
            old,
            new,
        )
        healthy = side("passed", scenario="other")
        decided = decide([before, healthy], [after, healthy])
        assert decided.decision == wanted, (old, new)
        assert all(
            change.detail for change in decided.changes if change.effect != "go" and new not in NOT_RAN
        )


def test_the_manual_shows_the_same_table():
    rows = re.findall(
        r"^\| \*\*([a-z-]+)\*\* \|(.*)\|$", (REPOSITORY / "docs/reference.md").read_text(), re.M
    )
    shown = {name: [RULINGS[word.strip()] for word in words.split("|")] for name, words in rows}
    assert shown == {old.value: list(row.values()) for old, row in TABLE.items()}


def settle(old_attempts, new_attempts, **keys):
    """What `qualify` does, on endless supplies of outcomes. Returns the decision and the attempts spent."""
    supplies = {"old": iter(old_attempts), "new": iter(new_attempts)}
    seen = {name: [next(supply)] for name, supply in supplies.items()}
    while True:
        sides = [[side(*seen[name], id=name, **keys.get(name, {}))] for name in seen]
        wanted = assess(*(Side(run_of(*cells), "2.7.1") for cells in sides)).requests
        if not wanted:
            return decide(*sides), len(seen["new"])
        for request in wanted:
            seen[request.cell] += itertools.islice(supplies[request.cell], request.attempts)


def then(first, *rest):
    return itertools.chain([first], itertools.cycle(rest or [first]))


MARKED = {"intermittent": True}


@pytest.mark.parametrize(
    ("old", "new", "keys", "decision", "attempts"),
    [
        (then("passed"), then("passed"), {}, "go", 1),
        (then("bug-hang"), then("bug-hang"), {}, "go", 1),
        (then("passed"), then("error"), {}, "no-go", 5),
        (then("error", "passed"), then("error"), {}, "no-go", 10),
        (then("passed", "error", "error", "passed"), then("error"), {}, "no-go", 20),
        (then("passed", "bug-error", "passed"), then("bug-error"), {}, "no-go", 20),
        (then("passed"), then("error", "passed"), {}, "go", 10),
        (then("passed"), then("hang", "passed"), {}, "go", 10),
        (then("error", "passed"), then("error", "passed"), {}, "go", 10),
        (then("bug-crash"), then("error", "bug-crash"), {}, "go", 10),
        (then("error", "bug-crash"), then("bug-crash"), {}, "go", 10),
        (then("passed"), then("crash", "passed", "crash"), {}, "no-go", 20),
        (then("passed"), then("bug-wrong", "passed"), {}, "no-go", 20),
        (then("error"), then("error"), {}, "incomplete", 5),
        (then("bug-error"), then("error"), {}, "incomplete", 5),
        (then("passed"), then("nothing"), {}, "incomplete", 1),
        (then("passed"), then("bug-crash"), {"new": MARKED}, "go", 1),
        (then("passed"), then("crash"), {"old": MARKED, "new": MARKED}, "no-go", 5),
        (then("bug-error"), then("bug-wrong"), {"old": MARKED, "new": MARKED}, "no-go", 5),
        (then("bug-error", "passed"), then("bug-error"), {"old": MARKED}, "no-go", 10),
        (then("passed"), then("bug-error", "passed"), {"old": MARKED}, "go", 10),
        (
            then("passed"),
            then("bug-error"),
            {"old": {"expected": "passed"}, "new": {"expected": "reproduced"}},
            "no-go",
            1,
        ),
    ],
)
def test_repeats_go_on_until_they_can_tell(old, new, keys, decision, attempts):
    decided, spent = settle(old, new, **keys)
    assert (decided.decision, spent) == (decision, attempts)


def failing(rate, chance, how="error"):
    return (how if chance.random() < rate else "passed" for _ in itertools.count())


@pytest.mark.parametrize("how", ["error", "bug-error"])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_a_job_that_is_as_flaky_as_before_is_rarely_red(rate, how):
    chance = random.Random(1)
    decisions = [
        settle(failing(rate, chance, how), failing(rate, chance, how))[0].decision for _ in range(200)
    ]
    assert decisions.count("go") >= 194


def test_noise_that_did_not_count_is_told():
    decided, _ = settle(then("passed"), then("error", "passed"))
    told = "failed in 1 of 10 attempts on torch 2.7.1, against 0 of 10 on torch 2.7.1"
    assert told in decided.warnings[0] and not decided.changes


def test_stored_runs_with_too_few_attempts_are_never_a_go():
    assert decide([side("error", "passed", "passed")], [side(*["error"] * 3)]).decision == "no-go"
    assert decide([side("passed", "passed")], [side("passed", "error")]).decision == "no-go"
    (change,) = decide([side("error", "passed", "passed")], [side("passed", "error", "error")]).changes
    assert change.effect == "incomplete" and "too few attempts" in change.detail


def test_forked_passes_do_not_water_down_a_failure_of_fresh_ranks():
    forked = [attempt("passed", fresh=False)] * 20
    finding = classify(side(*forked, "passed"), side(*forked, "crash"))
    assert (finding.effect, finding.counts.fewest) == ("no-go", 1) and finding.attempts_up_to


def test_one_ranks_known_error_does_not_excuse_anothers_crash():
    crashed = attempt("bug-error")
    crashed.ranks = [RankResult(rank=1, node="", outcome=Cause(rank=1, kind="signal", signal="SIGSEGV"))]
    (change,) = decide([side("bug-error")], [side(crashed)]).changes
    assert change.effect == "no-go" and "SIGSEGV" in change.detail


def test_a_bug_that_needs_no_group_can_be_fixed_without_one():
    alone = attempt("bug-error").model_copy(update={"initialised": []})
    assert classify(side(alone), side("nothing")).kind == "fix"


def test_numbers_and_paths_do_not_make_a_failure_another():
    before = side(attempt("bug-error", message="at /a/b.py:1 [2]"))
    assert classify(before, side(attempt("bug-error", message="at /c.py:7 [3, 4]"))).kind is None
    assert classify(before, side(attempt("bug-error", message="bang"))).kind == "changed-failure"


def test_a_job_that_no_cell_fits_is_not_carried_by_the_others():
    overridden = cell("not-applicable", attempts=[Attempt(verdict="not-applicable", seconds=0, fresh=True)])
    cells = [overridden, side("passed", scenario="other")]
    assert decide(cells, cells).decision == "incomplete"
    cells.append(side("passed", world_size=4))
    assert decide(cells, cells).decision == "go"


def test_a_pass_with_no_group_in_a_run_of_the_first_release_is_no_evidence():
    note = "the script never called init_process_group, so the backend played no part"
    stored = CellResult.model_validate(cell("passed").model_dump() | {"notes": [note]})
    assert decide([stored], [stored]).decision == "incomplete"


def test_a_fix_whose_control_fails_is_unjudged():
    control = cell("reproduced", "bug/plain")
    scenarios = {"bug/plain": ScenarioInfo(title="", role="control")}
    decided = decide([cell("reproduced"), control], [cell("passed"), control], scenarios=scenarios)
    assert [change.change for change in decided.changes] == ["unjudged"]


def test_what_did_not_run_is_never_a_go():
    assert decide([cell("passed"), cell("passed", "other")], [cell("passed")]).decision == "incomplete"
    assert decide([side("skipped")], [side("skipped")]).decision == "incomplete"


def test_a_waiver_can_name_a_value_with_a_comma():
    before, after = ([cell(v, params={"shape": s}) for s in ("2,3", "2")] for v in ("passed", "reproduced"))
    for named in ("2,3", ["2,3"], "1, 2,3"):
        decided = decide(before, after, [Waiver(scenario="bug", reason="r", params={"shape": named})])
        assert [change.waived for change in decided.changes] == [True, False]


def test_a_waiver_covers_only_what_it_names():
    before, after = (
        [cell(verdict, world_size=size) for size in (2, 4)] for verdict in ("passed", "reproduced")
    )
    decided = decide(before, after, [Waiver(scenario="bug", reason="r", world_size="2")])
    assert (decided.decision, [change.waived for change in decided.changes]) == ("no-go", [True, False])


def test_which_rank_failed_first_is_no_change():
    sides = []
    for torch, first in (("2.7.1", 0), ("2.10.0", 1)):
        causes = [
            Cause(rank=rank, kind="exception", message=text) for rank, text in enumerate(["one", "other"])
        ]
        sides.append(side := cell("reproduced", torch=torch, cause=causes[first]))
        side.attempts[0].ranks = [RankResult(rank=each.rank, node="n", outcome=each) for each in causes]
    run = run_of(*sides)
    assert qualify(Side(run, "2.7.1"), Side(run, "2.10.0")).changes == []
