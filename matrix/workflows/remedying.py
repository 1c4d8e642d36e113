"""After a no-go, try the changes that a person would."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, cast

from matrix.core.errors import InfraError
from matrix.engine.runner import Runner
from matrix.environments.request import Lock
from matrix.planning.cells import Cell
from matrix.planning.leads import Ladder, Lead, Leads
from matrix.planning.plan import Plan
from matrix.store.decisions import TORCH, Blame
from matrix.store.remedies import Ending, NotTried, Remedy, RemedySearch, RemedyTry, WhyNot
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.remedies.amendments import OtherVersion, costs_safety, in_words, size_of
from matrix.upgrade.remedies.switches import Switch
from matrix.workflows.compare import Decided
from matrix.workflows.remedy_tries import OutOfTime, Tries, Try
from matrix.workflows.version_search import VersionSearch

logger = logging.getLogger(__name__)
_MOST_CHANGES = 3


def with_remedies(
    plan: Plan, runner: Runner, cells: list[Cell], decided: Decided, reach: Reach | None
) -> Decided:
    """`cells`: those of the old side and of the one target. The decision is saved already, and stands."""
    if decided.qualification.decision != "no-go":
        return decided
    tries = Tries(plan, runner, cells, decided, reach)
    search = _Search(runner, tries, decided.qualification.blame)
    try:
        search.run()
    except OutOfTime:
        search.give_up("time", f"the {tries.budget:g} s of --remedy-time were over; --resume goes on")
    except KeyboardInterrupt:
        search.give_up("stopped", "the search was stopped; --resume goes on")
    except Exception as error:
        logger.debug("the search for a cure failed", exc_info=True)
        search.give_up("failed", f"the search failed: {error}")
    found = {"remedies": search.remedies(), "remedy_search": search.record()}
    return decided._replace(qualification=decided.qualification.model_copy(update=found)).saved()


class _Step(NamedTuple):
    base: Try
    lead: Lead | None  # None: see what the base's own failure calls for

    @property
    def what(self) -> str:
        beside = f" beside {in_words(self.base.amendments)}" if self.base.amendments else ""
        return f"{self.lead.change if self.lead else 'any change'}{beside}"


class _Search:
    def __init__(self, runner: Runner, tries: Tries, blame: list[Blame]) -> None:
        locks = [cast(Lock, each) for each in runner.folder.state.pins.values() if isinstance(each, dict)]
        self._leads, self._tries = Leads(tries.old, tries.target, blame, locks), tries
        self._hide = runner.folder.redactor
        self._steps = deque([_Step(tries.unchanged, None)])
        self._bases = [tries.unchanged]
        self._version_searches: list[VersionSearch] = []
        self._not_tried: list[NotTried] = []
        self._ending: Ending | None = None

    def run(self) -> None:
        while self._steps:
            self._take(self._steps[0])
            self._steps.popleft()
            if not self._steps and all(costs_safety(each.amendments) for each in self._cures()):
                self._steps += (_Step(base, None) for base in self._past_a_break())

    def give_up(self, ending: Ending, detail: str) -> None:
        self._ending = ending
        begun = self._version_searches[-1] if self._version_searches else None
        for step in self._steps:
            is_begun = begun and begun.ladder is step.lead and len(begun.tried) > 1
            self._pass_over(f"further {step.what}" if is_begun else step.what, ending, detail)

    def _pass_over(self, what: str, why: WhyNot, detail: str) -> None:
        self._not_tried.append(NotTried(what=what, why=why, detail=self._hide(detail)))

    def _take(self, step: _Step) -> None:
        base, lead = step
        if lead is None:
            self._add_leads(base)
        elif cure := self._cure_in_place_of(base, lead):
            self._pass_over(step.what, "not-needed", f"{in_words(cure.amendments)} is a cure")
        elif isinstance(lead, Ladder):
            self._climb(step, lead)
        else:
            self._tries.of(*base.amendments, lead)

    def _add_leads(self, base: Try) -> None:
        symptoms = (self._tries.with_its_causes(base) if base.amendments else base).symptoms
        for each in self._leads.for_(symptoms, base.amendments):
            if not isinstance(each, NotTried):
                self._steps.append(_Step(base, each))
            elif each not in self._not_tried and not (base.amendments and each.why == "no-candidate"):
                self._not_tried.append(each)

    def _cure_in_place_of(self, base: Try, lead: Lead) -> Try | None:
        """One package's cure or one patch release is enough, and nothing need be added to a cure."""
        for cure in self._cures():
            if not (rest := [each for each in cure.amendments if each not in base.amendments]):
                return cure
            if len(rest) == 1 and isinstance(lead, Ladder):
                if isinstance(rest[0], OtherVersion) and rest[0].name != lead.name:
                    return cure
            elif [each.name for each in rest] == [lead.name]:
                return cure
        return None

    def _climb(self, step: _Step, ladder: Ladder) -> None:
        self._version_searches.append(search := VersionSearch(self._tries, step.base, ladder))
        try:
            search.run()
        except InfraError as error:
            self._pass_over(step.what, "failed", f"they could not be looked up: {error}")
        else:
            if len(search.tried) == 1:
                self._pass_over(step.what, "no-candidate", "its index has none for this Python")

    def _past_a_break(self) -> Iterator[Try]:
        """Yield the smallest try that gets past a failure, for each other failure that then shows."""
        done = self._tries.done
        for each in sorted(done.values(), key=_size):
            before = done.get(frozenset(each.amendments[:-1]), self._tries.unchanged)
            got_past = each.decision == "no-go" and not each.symptoms.has_all_of(before.symptoms)
            is_new = not any(each.symptoms.is_like(base.symptoms) for base in self._bases)
            if got_past and is_new and len(each.amendments) < _MOST_CHANGES:
                self._bases.append(each)
                yield each

    def _cures(self) -> list[Try]:
        """Of the versions that work, only the nearest is one."""
        further = [t for s in self._version_searches for t in s.tried.values() if t is not s.cure]
        cures = (t for t in self._tries.done.values() if t.decision == "go" and t not in further)
        return sorted(cures, key=_size)

    def remedies(self) -> list[Remedy]:
        return [self._remedy(each) for each in self._cures()]

    def _remedy(self, cure: Try) -> Remedy:
        switches = [each for each in cure.amendments if isinstance(each, Switch)]
        search = next((each for each in self._version_searches if each.cure is cure), None)
        is_nearest, finding = search.finding() if search else (None, None)
        is_several = len(cure.amendments) > 1
        return Remedy(
            change=in_words(cure.amendments),
            decision=cure.decision,
            how_to_adopt=" ".join(
                f"For {each.change}: {each.how_to_adopt}" if is_several else each.how_to_adopt
                for each in cure.amendments
            ),
            costs_safety=costs_safety(cure.amendments),
            caution=" ".join(each.caution for each in switches if each.caution) or None,
            is_nearest=is_nearest,
            finding=finding,
            along=self._moved_along(cure),
            sources=[each.source for each in switches],
            folder=cure.folder,
        )

    def _moved_along(self, cure: Try) -> list[str]:
        asked = {TORCH, *(each.name for each in cure.amendments)}
        moved = {
            f"{name}=={version}"
            for job in cure.ran.keys() & self._tries.target.keys()
            for name, version in cure.ran[job].build.packages.items()
            if name not in asked and name in cure.ran[job].chosen
            if version != self._tries.target[job].build.packages.get(name)
        }
        return sorted(moved)

    def record(self) -> RemedySearch:
        done, unchanged = self._tries.done.values(), self._tries.unchanged.symptoms
        failing = {change.scenario for change, _ in unchanged.blockers}
        ran = (each for each in done if each.decision != "go" and failing <= each.ran.keys())
        otherwise = [each for each in ran if not each.symptoms.has_all_of(unchanged)]
        return RemedySearch(
            tries=list(map(_recorded, done)),
            closest=_recorded(min(otherwise, key=_size)) if otherwise else None,
            not_tried=self._not_tried,
            cut_short=self._ending,
            seconds=round(time.monotonic() - self._tries.began, 1),
        )


def _size(done: Try) -> tuple[object, ...]:
    return size_of(done.amendments)


def _recorded(done: Try) -> RemedyTry:
    change = in_words(done.amendments)
    return RemedyTry(change=change, decision=done.decision, detail=done.detail, folder=done.folder)
