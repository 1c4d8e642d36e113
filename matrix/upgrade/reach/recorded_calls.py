"""What each job, catalogue entry and check was seen to use."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from matrix.core.observation import Use
from matrix.core.place import Params, ScenarioName
from matrix.core.verdicts import Verdict
from matrix.spec.handoff import without_the_writer
from matrix.store.results import Attempt, CellResult


class ScenarioRow(NamedTuple):
    """A scenario with one value of each param, on every torch, backend and world size."""

    scenario: ScenarioName
    params: Params

    @classmethod
    def of(cls, scenario: str, params: dict[str, str]) -> "ScenarioRow":
        return cls(ScenarioName(scenario), Params(without_the_writer(params)))


class Feature(NamedTuple):
    """A function or an operator, or one trait of its use, such as an option."""

    module: str
    name: str
    trait: str = ""
    is_a_dtype: bool = False

    @property
    def plain(self) -> "Feature":
        return Feature(self.module, self.name)


Features = frozenset[Feature]


def features_of(uses: Iterable[Use]) -> Features:
    # Whatever is sharded or partial can be replicated too, so that says nothing of a use.
    return frozenset(
        Feature(use.module, use.name, trait, trait in use.dtypes)
        for use in uses
        for trait in ("", *use.options, *use.dtypes, *use.placements)
        if trait != "replicate"
    )


@dataclass
class RecordedCalls:
    row: ScenarioRow
    cells: list[CellResult]

    @cached_property
    def uses(self) -> list[Use]:
        recordings = (attempt.recording for attempt in self._attempts if attempt.recording)
        return list(dict.fromkeys(use for each in recordings for use in each.uses))

    @cached_property
    def features(self) -> Features:
        """Of its own calls: what torch does inside them is not what an entry is about."""
        return features_of(use for use in self.uses if use.kind != "inner")

    @property
    def is_listed(self) -> bool:
        return any(cell.part_of for cell in self.cells)

    @property
    def ran(self) -> bool:
        return any(cell.verdict.ran for cell in self.cells)

    @property
    def passed(self) -> bool:
        return {cell.verdict for cell in self.cells if cell.verdict.ran} == {Verdict.PASSED}

    @property
    def gap(self) -> str | None:
        """Why it may use more than was seen. A cell that nobody asked for, and could not run, is no gap."""
        for cell in self.cells:
            if cell.verdict in (Verdict.INFRA_ERROR, Verdict.UNTESTED) and not cell.optional:
                return cell.reason
        return next((a.recording.gap for a in self._attempts if a.recording and a.recording.gap), None)

    @property
    def _attempts(self) -> list[Attempt]:
        return [
            each for cell in self.cells for last in cell.attempts for each in (last.writing, last) if each
        ]
