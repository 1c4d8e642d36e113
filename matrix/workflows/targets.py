"""Decide about each target against the one old side, and choose the one whose answer is the run's."""

from collections.abc import Mapping

from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.planning.plan import Plan
from matrix.store.folder import QUALIFICATION, answer_file
from matrix.store.targets import Target, chosen_among
from matrix.upgrade.in_brief import in_brief
from matrix.upgrade.reach.links import Reach
from matrix.workflows.blaming import with_blame
from matrix.workflows.compare import Decided
from matrix.workflows.deciding import Deciding
from matrix.workflows.evidence import gather
from matrix.workflows.remedying import with_remedies


class Targets:
    """Their cells have run. Each goes by its label, and the oldest comes first."""

    def __init__(self, plan: Plan, runner: Runner, cells: list[Cell], reaches: Mapping[str, Reach]) -> None:
        self._runner, self._reaches, self._waivers = runner, reaches, plan.waivers
        self._old = next(iter(plan.torches)).label
        self._plans = {target: plan.against(target, cells) for target in plan.targets}
        self._decidings = {
            target: Deciding(runner, own.cells, self._old, target, plan.waivers, reaches.get(target))
            for target, own in self._plans.items()
        }
        self._answers: dict[str, Decided] = {}
        self._chosen = plan.targets[-1]

    def settle(self) -> None:
        """Gather for all at once, so that timed sides take turns, and all rest on the same old attempts."""
        if len(self._plans) > 1:
            gather(self._runner, lambda: [r for each in self._decidings.values() for r in each.requests()])
        self._answers = {target: each.settled() for target, each in self._decidings.items()}
        self._chosen = chosen_among({t: each.qualification.decision for t, each in self._answers.items()})
        for target in self._answers.keys() - set(self._worth_a_search()):
            self._say_that_it_is_not_searched(target)
        self.saved()

    def look_for_causes(self) -> None:
        """Whatever was found stays if this is interrupted."""
        targets = self._worth_a_search()
        for target in targets:
            try:
                self._decidings[target].traced()
            finally:
                self._answers[target] = self._decidings[target].so_far
            self.saved()
        for target in targets:
            decided = with_blame(self._runner, self._plans[target].cells, self._filed(target), self._waivers)
            self._answers[target] = decided
            if any(each.cut_short == "stopped" for each in decided.qualification.blame):
                raise KeyboardInterrupt

    def look_for_remedies(self) -> None:
        plan, reach = self._plans[self._chosen], self._reaches.get(self._chosen)
        self._answers[self._chosen] = with_remedies(plan, self._runner, plan.cells, self.saved(), reach)

    def saved(self) -> Decided:
        """Save every answer, and return the run's."""
        for target in self._answers.keys() - {self._chosen}:
            self._filed(target).saved()
        return self._filed(self._chosen).saved()

    def _filed(self, target: str) -> Decided:
        """Its answer, with the file that it goes into. The run's own has a row for each target."""
        decided = self._answers[target]._replace(file=self._file_of(target))
        if target != self._chosen or len(self._answers) == 1:
            return decided
        rows = [
            Target(to=q.to, decision=q.decision, why=in_brief(q, each.target), file=self._file_of(label))
            for label, each in self._answers.items()
            for q in [each.qualification]
        ]
        return decided._replace(qualification=decided.qualification.model_copy(update={"targets": rows}))

    def _file_of(self, target: str) -> str:
        return QUALIFICATION if target == self._chosen else answer_file(target)

    def _worth_a_search(self) -> list[str]:
        """The chosen one, and the first no-go after it, which is what stands in the way of a newer one."""
        targets = list(self._answers)
        newer = targets[targets.index(self._chosen) + 1 :]
        return [self._chosen, *[t for t in newer if self._answers[t].qualification.decision == "no-go"][:1]]

    def _say_that_it_is_not_searched(self, target: str) -> None:
        decided = self._answers[target]
        answer, (_, entry) = decided.qualification, self._plans[target].torches.values()
        if any(cause.kind == "unknown" and cause.effect != "go" for cause in answer.causes):
            warning = f"to save time, this target was not traced; for its cause, qualify --to {entry} alone"
            answer = answer.model_copy(update={"warnings": [*answer.warnings, warning]})
            self._answers[target] = decided._replace(qualification=answer)
