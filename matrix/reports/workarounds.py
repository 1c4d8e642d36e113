"""What to change in a job so as to avoid a fault, and how that fared."""

from typing import NamedTuple

from matrix.core.place import ScenarioName
from matrix.core.text import listed
from matrix.core.verdicts import Verdict
from matrix.store.results import CellResult
from matrix.upgrade.sides import Side


class Workaround(NamedTuple):
    change: str | None  # None: its scenario does not say
    outcome: str | None  # the variant that tries it, and how that ended
    cell: str | None = None
    holds: bool = True  # nothing speaks against it on the target

    @property
    def in_words(self) -> str:
        told = f"{self.change} ({self.outcome})" if self.change and self.outcome else None
        return f"Workaround: {told or self.change or self.outcome}"


def workarounds_for(faults: list[CellResult], after: Side) -> list[Workaround]:
    """All that are known for these cells of one entry, those that hold on the target first."""
    if not faults:
        return []
    run, family = after.run, ScenarioName(faults[0].scenario).family
    variants = [
        name
        for name, about in run.scenarios.items()
        if about.role == "workaround" and ScenarioName(name).family == family and name != faults[0].scenario
    ]
    tried = [cell for fault in faults for cell in after.siblings(fault, "workaround")] if variants else []
    found = [_of_a_variant(name, [c for c in tried if c.scenario == name], after) for name in variants]
    own = run.about(faults[0].scenario).instead
    if own and all(own != each.change for each in found):
        found.append(Workaround(own, None))
    return sorted(found, key=lambda each: not each.holds)


def _of_a_variant(name: str, on_target: list[CellResult], after: Side) -> Workaround:
    change = after.run.about(name).instead
    worst = next((cell for cell in on_target if cell.verdict is not Verdict.PASSED), None)
    if on_target and not worst:
        return Workaround(change, f"{name}, which passed on the target", on_target[0].id)
    cells = after.run.by_scenario.get(ScenarioName(name), [])
    elsewhere = [cell for cell in cells if cell.verdict is Verdict.PASSED and cell.torch != after.label]
    outcome = "fails on the target" if worst and worst.verdict.ran else "did not run on the target"
    outcome += f": {worst.reason}" if worst and not worst.verdict.ran and worst.reason else ""
    if elsewhere:
        outcome = f"passed on torch {listed(dict.fromkeys(cell.torch for cell in elsewhere))}, but {outcome}"
    shown = next(iter(elsewhere), worst)
    return Workaround(change, f"{name}, which {outcome}", shown.id if shown else None, holds=False)
