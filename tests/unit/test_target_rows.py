"""The few words in a target's row."""

from matrix.store.decisions import Change, ComparedCell, PackageChange, Qualification
from matrix.store.results import Run, ScenarioInfo
from matrix.upgrade.in_brief import in_brief
from matrix.upgrade.sides import Side

AFTER = Side(Run(cells=[], scenarios={"bug": ScenarioInfo(title="bug", built_in=True)}), "new")


def change(scenario, effect="no-go", **keys):
    cells = {
        "from_": ComparedCell(id="a", verdict="passed"),
        "to": ComparedCell(id="b", verdict="reproduced"),
    }
    place = {"scenario": scenario, "backend": "gloo", "world_size": 2}
    return Change(**place, **cells, question="verdicts", change="regression", effect=effect, **keys)


def words(decision, *changes, **keys):
    sides = {"from_": "old", "to": "new", "scope": "", "compared": len(changes)}
    return in_brief(Qualification(decision=decision, changes=changes, **sides, **keys), AFTER)


def test_the_users_own_job_leads_and_a_long_error_is_cut():
    said = words("no-go", change("bug"), change("train", detail="rank 1: KeyError: " + "word " * 100))
    assert said.startswith("train: KeyError: word") and said.endswith(" ...; also bug") and len(said) < 150
    assert words("incomplete") == "nothing ran on both sides"


def test_a_go_says_that_it_rests_on_a_waiver_or_has_another_python():
    def python(to):
        return [PackageChange(name="python", from_="3.10.1", to=to)]

    assert words("go", packages=python("3.10.2")) == ""
    assert (
        words("go", change("train", "go", waived=True), packages=python("3.11.0"))
        == "1 change waived; Python moves too, from 3.10 to 3.11"
    )
