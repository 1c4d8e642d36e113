"""One side of an upgrade, and which cell of the other side each of its cells is set against."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from matrix.core.grouping import grouped
from matrix.core.place import STAND_IN, Params, Place, ScenarioName
from matrix.core.verdicts import Verdict
from matrix.spec.conditions import dotted, release_of
from matrix.store.results import Attempt, CellResult, Run

CellPair = tuple[CellResult, CellResult]
_SEPARATOR = re.compile(r"::|/|\[")


@dataclass(frozen=True)
class Side:
    """One torch of one run."""

    run: Run
    label: str
    folder: Path | None = None  # where its series are

    @cached_property
    def cells(self) -> dict[Place, CellResult]:
        """By their place on the other axes, which they share with their counterparts in another side."""
        own = (cell for cell in self.run.cells if cell.torch == self.label and not self._is_left_out(cell))
        return {cell.place.without("torch"): cell for cell in own}

    @cached_property
    def catalogue_on_a_stand_in(self) -> list[CellResult]:
        """These are kept out of every decision."""
        return [cell for cell in self.run.cells if cell.torch == self.label and self._is_stood_in(cell)]

    def _is_left_out(self, cell: CellResult) -> bool:
        """A deliberate change is no fault of either side."""
        return self._is_stood_in(cell) or bool(self.run.about(cell.scenario).changed_in)

    def _is_stood_in(self, cell: CellResult) -> bool:
        return cell.backend == STAND_IN and self.run.about(cell.scenario).built_in

    @cached_property
    def scenarios_that_ran(self) -> set[str]:
        return {cell.scenario for cell in self.cells.values() if cell.verdict.ran}

    @cached_property
    def name(self) -> str:
        version = next((cell.torch_version for cell in self.cells.values() if cell.torch_version), None)
        is_plain = not version or version.startswith(self.label.split("#")[0])
        return self.label if is_plain else f"{self.label} ({version})"

    def siblings(self, cell: CellResult, role: str) -> list[CellResult]:
        """The cells of this scenario's variants with that role, on the same axes."""
        place = cell.place.without("torch")
        names = [ScenarioName(name) for name, about in self.run.scenarios.items() if about.role == role]
        others = [n for n in names if n.variant and n.family == place.scenario.family and n != cell.scenario]
        keys = [replace(place, scenario=name) for name in others]
        return [self.cells[key] for key in keys if key in self.cells]

    @cached_property
    def around_checks(self) -> set[Place]:
        """The suites, files and classes that it has checks from."""
        return {outer for place, cell in self.cells.items() if cell.is_a_check for outer in _around(place)}

    @cached_property
    def listed(self) -> dict[Place, list[Place]]:
        """The checks that each cell listed, by that cell's place."""
        return grouped((lister, place) for place in self.cells if (lister := self.lister_of(place)))

    def lister_of(self, place: Place) -> Place | None:
        names = self.run.about(place.scenario).listed_params
        if not names or names[0] not in place.params:
            return None
        return replace(place, params=Params(item for item in place.params.items() if item[0] not in names))


def labels_named(run: Run, wanted: str) -> list[str]:
    """Find a torch by its label, or else by its version or the start of that."""
    return [wanted] if wanted in run.labels else [each for each in run.labels if _is(run, each, wanted)]


def _is(run: Run, label: str, wanted: str) -> bool:
    found = {cell.torch_version for cell in run.cells if cell.torch == label}
    versions = filter(None, [*found, run.pinned_versions.get(label)])
    return any(wanted == v or f"{dotted(release_of(v) or ())}.".startswith(f"{wanted}.") for v in versions)


def differing_builds(before: Side, after: Side, key: Literal["source", "gpu"]) -> tuple[str, str] | None:
    """What each side's builds say under that key, if both say something and it is not the same."""
    old, new = (
        ", ".join(sorted({getattr(cell.build, key, None) or "" for cell in side.cells.values()} - {""}))
        for side in (before, after)
    )
    return (old, new) if old and new and old != new else None


def only_listed_by(side: Side, other: Side) -> list[CellResult]:
    return [
        side.cells[place]
        for lister, places in side.listed.items()
        if lister in other.listed
        for place in places
        if place not in other.cells
    ]


def counterparts(before: Side, after: Side) -> list[CellPair]:
    pairs = []
    for place, present in {**before.cells, **after.cells}.items():
        if place in before.cells and place in after.cells:
            pairs.append((before.cells[place], present))
            continue
        having, lacking = (after, before) if place in after.cells else (before, after)
        lister = having.lister_of(place)
        if lister in lacking.listed:
            continue  # see questions/listed_checks.py
        if lister in lacking.cells and lacking.cells[lister].verdict is not Verdict.NOT_APPLICABLE:
            continue  # that side could not list its checks, and that cell says so
        outer = _around(place) if present.is_a_check else []
        stopped = (each for each in outer if each in after.cells)
        if place not in after.cells and any(
            after.cells[each].verdict is not Verdict.PASSED or after.cells[each].is_a_check
            for each in stopped
        ):
            continue  # its file or its suite did not run on the target, and that cell says so
        old = before.cells.get(place) or _absent(before, place, present)
        suite_ran_before = any(each in before.around_checks for each in outer)
        if not old.id and not old.verdict.ran and suite_ran_before:
            old.verdict, old.optional = Verdict.NOT_APPLICABLE, False  # a test that only the target has
        pairs.append((old, after.cells.get(place) or _absent(after, place, present)))
    return pairs


def _absent(side: Side, place: Place, present: CellResult) -> CellResult:
    """For a cell that the side lacks."""
    absent = CellResult(
        **present.model_dump(
            include={"scenario", "params", "torch", "backend", "world_size", "optional", "is_a_check"}
        ),
        id="",
        verdict=present.verdict if present.verdict is Verdict.NOT_APPLICABLE else Verdict.UNTESTED,
        reason="only one side has this test" if present.is_a_check else "only one of the runs has this cell",
    )
    if place in side.listed:
        absent.reason = "only this side could list its checks"
    elif (lister := side.lister_of(place)) and lister in side.cells:
        absent.verdict, absent.reason = side.cells[lister].verdict, side.cells[lister].reason
    elif place in side.around_checks:  # a suite or a file gets a cell only where it did not get to its tests
        passed = Attempt(verdict=Verdict.PASSED, seconds=0, fresh=True)
        absent.verdict, absent.reason, absent.attempts = Verdict.PASSED, None, [passed]
    return absent


def _around(place: Place) -> list[Place]:
    outer = []
    for name, value in place.params.items():
        outer.append(Params({key: each for key, each in place.params.items() if key != name}))
        outer += [
            Params(place.params, **{name: value[: found.start()]}) for found in _SEPARATOR.finditer(value)
        ]
    return [replace(place, params=params) for params in outer]
