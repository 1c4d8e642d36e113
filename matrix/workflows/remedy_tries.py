"""Run the qualification again, with changes to its target."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matrix.core.digests import digest
from matrix.core.verdicts import Decision, Verdict
from matrix.engine.runner import Runner
from matrix.environments.request import TorchRequest
from matrix.planning.amended import amended
from matrix.planning.cells import Cell
from matrix.planning.moves import Ran
from matrix.planning.plan import Plan
from matrix.spec.needs import Need
from matrix.spec.scenario import Scenario
from matrix.store.remedies import REMEDIES
from matrix.upgrade.blame.outcome import why_incomplete
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.remedies.amendments import Amendment, OtherVersion, in_words
from matrix.upgrade.remedies.symptoms import Symptoms
from matrix.workflows.compare import Decided
from matrix.workflows.recording import cells_that_matter, record
from matrix.workflows.variations import Variation, as_they_ran, no_go_cells, variation

_SECONDS = 900.0


class OutOfTime(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Try:
    amendments: tuple[Amendment, ...]
    decision: Decision
    symptoms: Symptoms
    ran: dict[str, Ran]  # by scenario, as the changed target met it
    folder: str = "."
    detail: str | None = None
    does_not_fit: bool = False  # no resolution admits it

    @property
    def cannot_work(self) -> bool:
        return self.decision == "no-go" or self.does_not_fit


class Tries:
    def __init__(
        self, plan: Plan, runner: Runner, cells: list[Cell], decided: Decided, reach: Reach | None
    ) -> None:
        self._plan, self._runner, self._reach, self._label = plan, runner, reach, decided.target.label
        self.old, self.target = as_they_ran(runner, cells, self._label)
        self.done: dict[frozenset[Amendment], Try] = {}
        self.began, self.budget = time.monotonic(), plan.options.remedy_time or _SECONDS
        symptoms = Symptoms.of(decided.qualification, decided.target.run)
        self._cells = self._with_enough_attempts(cells, symptoms)
        self._first = no_go_cells(runner, self._cells, decided)
        # All of the catalogue gates while a job cannot be recorded, and a cure changes that.
        if reach and reach.gaps and (own := [each for each in self._first if not each.scenario.built_in]):
            self._first, names = own, {each.scenario.name for each in own}
            symptoms = replace(symptoms, blockers=[b for b in symptoms.blockers if b[0].scenario in names])
        self.unchanged = Try((), "no-go", symptoms, self.target)

    def _with_enough_attempts(self, cells: list[Cell], symptoms: Symptoms) -> list[Cell]:
        """Where the target fails only at times, a cure must pass as often as it took to show that."""
        needed: dict[str, int] = {}
        for _, result in symptoms.blockers:
            if 0 < result.hits < len(result.attempts):
                key = result.part_of or result.id
                needed[key] = max(needed.get(key, 0), len(result.attempts))
        return [
            replace(cell, options=cell.options.model_copy(update={"repeat": needed[cell.id]}))
            if cell.id in needed
            else cell
            for cell in cells
        ]

    def check_the_time(self) -> None:
        if time.monotonic() - self.began >= self.budget:
            raise OutOfTime

    def of(self, *amendments: Amendment) -> Try:
        if (key := frozenset(amendments)) not in self.done:
            self.check_the_time()
            self._runner.say(f"looking for a cure, with {in_words(amendments)} (Ctrl-C keeps the answer)")
            self.done[key] = self._run(amendments, with_causes=False)
            self._runner.say(f"{self.done[key].decision} with {in_words(amendments)}")
        return self.done[key]

    def with_its_causes(self, done: Try) -> Try:
        """Numbers that differ say nothing of a cure until they are traced."""
        if not any(change.metric for change, _ in done.symptoms.blockers):
            return done
        self.check_the_time()
        return self._run(done.amendments, with_causes=True)

    def _run(self, amendments: tuple[Amendment, ...], with_causes: bool) -> Try:
        def vary(scenario: Scenario, torch: TorchRequest) -> TorchRequest:
            return amended(torch, amendments, self.old.get(scenario.name), self.target.get(scenario.name))

        runner, name = self._runner, f"{REMEDIES}/{digest(sorted(each.change for each in amendments))[:8]}"
        with variation(runner, name, self._cells, self._label, vary, self._plan.waivers) as own:
            for cells, reach in self._stages(own):
                deciding = own.run(cells, reach)
                if with_causes or not self._fails_as_before(decided := own.at_first_sight(reach)):
                    decided = deciding.settled()
                if decided.qualification.decision != "go":
                    break
            decided = (deciding.traced() if with_causes else decided).saved()
            _, ran = as_they_ran(runner, cells, self._label)
        return _as_a_try(amendments, decided, ran, name)

    def _fails_as_before(self, decided: Decided) -> bool:
        """An error that was shown to be no chance need not be repeated for each version that has it."""
        seen = Symptoms.of(decided.qualification, decided.target.run)
        if not seen.blockers or any(change.metric for change, _ in seen.blockers):
            return False
        return any(each.symptoms.has_all_of(seen) for each in (self.unchanged, *self.done.values()))

    def _stages(self, own: Variation) -> Iterator[tuple[list[Cell], Reach | None]]:
        """What was no-go runs first, since most tries end there. Go takes the whole qualification."""
        first, stored = {cell.id for cell in self._first}, self._runner.folder.state.cells.values()
        is_a_part = 0 < len(first) < len(self._cells)
        if is_a_part and all((each.part_of or each.id) in first for each in stored):  # else it was past that
            yield own.varied(self._first), self._reach
        cells, reach = self._cells, self._reach
        if reach and reach.gaps:  # a job that is cured can be recorded
            reach = record(self._runner, own.varied(cells), self._label)
            cells = cells_that_matter(cells, [reach])
        yield own.varied(cells), reach


def _as_a_try(amendments: tuple[Amendment, ...], decided: Decided, ran: dict[str, Ran], folder: str) -> Try:
    qualification, run = decided.qualification, decided.target.run
    done = Try(amendments, qualification.decision, Symptoms.of(qualification, run), ran, folder)
    if other := _other_than_asked(amendments, ran):
        return replace(done, decision="incomplete", detail=other)
    if done.decision == "incomplete":
        reasons = (cell.reason or "" for cell in run.having(Verdict.UNTESTED))
        conflict = next((each for each in reasons if each.startswith("cannot install")), None)
        return replace(
            done, detail=conflict or why_incomplete(qualification, run), does_not_fit=bool(conflict)
        )
    details = (
        f"{c.scenario}: {c.detail or c.before_and_now}" for c in qualification.changes if c.effect != "go"
    )
    return replace(done, detail=next(details, None))


def _other_than_asked(amendments: Sequence[Amendment], ran: dict[str, Ran]) -> str | None:
    """The project's own settings can override a pin."""
    for asked in (each for each in amendments if isinstance(each, OtherVersion)):
        for job in ran.keys() & (asked.jobs or ran):
            if not Need.parse(asked.change).admits(
                has := ran[job].build.packages.get(asked.name, asked.version)
            ):
                return f"{job} got {asked.name} {has} in its place"
    return None
