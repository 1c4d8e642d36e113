"""Find the releases between which a scenario changes verdict, building few environments."""

from collections.abc import Iterator

from matrix.core.errors import InfraError, InputError
from matrix.core.grouping import grouped
from matrix.core.verdicts import Verdict
from matrix.diagnosis.origin import origin_of
from matrix.engine.progress import Listener
from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.planning.listing import cells_listed_by
from matrix.planning.plan import Plan
from matrix.spec.handoff import WRITER
from matrix.spec.options import NO_GATES, Given
from matrix.store.decisions import Bisection, Boundary
from matrix.store.folder import BISECTION, RunFolder, write_whole
from matrix.store.results import CellResult
from matrix.upgrade import bisection
from matrix.upgrade.evidence import Request, next_step, request
from matrix.workflows.bisect_numbers import MetricReader
from matrix.workflows.evidence import gather
from matrix.workflows.run import started
from matrix.workflows.world_sizes import at_their_own_sizes

_ATTEMPTS_AT_A_BOUNDARY = 3
_ATTEMPTS_IF_FLAKY = 20


def bisect(given: Given, listener: Listener) -> tuple[Bisection, RunFolder]:
    with started("bisect", given | {"no_variants": True}, listener, _check) as (plan, runner):
        if plan.scenarios[0].definition.is_gated:
            runner.say(NO_GATES)
        every_writer = any(item.partition("=")[0].strip() == WRITER for item in plan.options.param)
        cells = at_their_own_sizes(runner, sorted(plan.cells, key=_age), all_will_run=False)
        cells = _checks_of_the_newest(runner, cells) if cells[0].lists_checks else cells
        answer = Bisector(runner, cells, every_writer).search(plan.options.exhaustive)
    write_whole(runner.folder.path / BISECTION, answer.model_dump_json(indent=1) + "\n")
    return answer, runner.folder


def _check(plan: Plan) -> None:
    if not (plan.options.scenarios or plan.scenarios[0].project) or len(plan.scenarios) != 1:
        raise InputError(
            "bisect takes exactly one scenario, one variant (name/variant), one .py file or one job"
        )
    if (name := plan.scenarios[0].definition.program.check_param) and name not in plan.cells[0].params:
        raise InputError(f"bisect follows one test of a suite; name it with --param {name}=ID")
    if not plan.options.torch or len(plan.torches) < 2:
        raise InputError("bisect needs two or more releases in --torch, such as 2.5..2.13")


def _checks_of_the_newest(runner: Runner, listers: list[Cell]) -> list[Cell]:
    """On every release. One that lacks a check skips it, and so is not judged."""
    newest = max(listers, key=_age).torch
    checks, stored = runner.list_checks([c for c in listers if c.torch == newest]), runner.folder.state.cells
    found = grouped((stored[check.listed_by or ""].place.without("torch"), check.params) for check in checks)
    if not found:
        reasons = (runner.result(cell) for cell in listers if cell.torch == newest and not cell.ruled_out())
        why = next((each.why for each in reasons), "none applies")
        raise InfraError(f"there is no check to follow on torch {newest.label}: {why}")
    return [c for each in listers for c in cells_listed_by(each, found.get(each.place.without("torch"), ()))]


def _age(cell: Cell) -> tuple[tuple[int, ...], bool]:
    return cell.torch.release or (10**6,), not cell.torch.is_prerelease


class Bisector:
    def __init__(self, runner: Runner, cells: list[Cell], every_writer: bool = False) -> None:
        """Unless `every_writer`, a checkpoint is followed from the oldest release alone."""
        self._runner, self._scenario = runner, cells[0].scenario
        ordered = sorted(cells, key=_age)
        ordered = [c for c in ordered if every_writer or c.writer in (None, ordered[0].torch)]
        self._metrics = MetricReader(runner)
        self._labels = list(dict.fromkeys(cell.torch.label for cell in ordered))
        self._series = grouped((cell.place.without("torch"), cell) for cell in ordered)
        self._tried: set[int] = set()
        # With no signature to look for, any failure is the bug.
        self._bug = Verdict.REPRODUCED if self._scenario.definition.error else Verdict.OTHER_FAILURE
        self._flaky = any(claim.intermittent for claim in self._scenario.definition.claims)

    def search(self, exhaustive: bool) -> Bisection:
        self._try(set(range(len(self._labels))) if exhaustive else {0, len(self._labels) - 1})
        while True:
            wanted = (
                bisection.next_to_try(self._readings(s), len(self._labels)) for s in self._useful_series()
            )
            if (position := next((p for p in wanted if p is not None), None)) is not None:
                self._try({position})
            elif not gather(self._runner, self._repeats_that_matter):
                return self._answer()

    def _try(self, positions: set[int]) -> None:
        self._runner.run([series[p] for series in self._series.values() for p in sorted(positions)])
        self._tried |= positions
        if self._scenario.definition.metrics:
            rows = [[series[p] for p in sorted(self._tried)] for series in self._series.values()]
            gather(self._runner, lambda: [each for row in rows for each in self._metrics.compare(row)])
        if self._flaky:
            gather(self._runner, self._repeats_that_matter)

    def _repeats_that_matter(self) -> Iterator[Request]:
        """Ask for those at a boundary, or for every pass of a flaky bug, where one proves little."""
        tried = [self._result(series[p]) for series in self._series.values() for p in self._tried]
        self._flaky = self._flaky or any(cell.verdict is Verdict.FLAKY for cell in tried)
        if self._flaky:
            cells, up_to = [cell for cell in tried if cell.verdict is Verdict.PASSED], _ATTEMPTS_IF_FLAKY
        else:
            pairs = (
                (s, pair) for s in self._series.values() for pair in bisection.boundaries(self._readings(s))
            )
            cells, up_to = [self._result(s[p]) for s, pair in pairs for p in pair], _ATTEMPTS_AT_A_BOUNDARY
        for cell in cells:
            if step := next_step(len(cell.attempts), up_to):
                yield request(cell, step - len(cell.attempts))

    def _result(self, cell: Cell) -> CellResult:
        return self._runner.result(cell)

    def _useful_series(self) -> list[list[Cell]]:
        """Leave out the rows that no release changes: no GPU here, or a backend that the script overrides."""
        useful = []
        for series in self._series.values():
            verdicts = [self._result(series[p]).verdict for p in self._tried if not series[p].ruled_out()]
            if len(verdicts) < 2 or set(verdicts) - {Verdict.UNTESTED, Verdict.NOT_APPLICABLE}:
                useful.append(series)
        return useful

    def _readings(self, series: list[Cell]) -> bisection.Readings:
        ruled_out: dict[int, bool | None] = {p: None for p, cell in enumerate(series) if cell.ruled_out()}
        return ruled_out | {p: self._shows(series[p]) for p in self._tried}

    def _shows(self, cell: Cell) -> bool | None:
        result = self._result(cell)
        if result.verdict is Verdict.PASSED:
            return self._metrics.differs(cell)
        return True if result.verdict.fails and any(a.verdict is self._bug for a in result.attempts) else None

    def _answer(self) -> Bisection:
        found = [
            (low, high, series)
            for series in self._series.values()
            for low, high in bisection.boundaries(self._readings(series))
        ]
        judged = (
            sum(r is not None for r in self._readings(series).values()) for series in self._series.values()
        )
        tried = (series[p] for series in self._series.values() for p in sorted(self._tried))
        unjudged = [cell for cell in tried if self._shows(cell) is None]
        return Bisection(
            scenario=self._scenario.name,
            boundaries=[self._boundary(*each) for each in sorted(found, key=lambda each: each[:2])],
            tried=[label for p, label in enumerate(self._labels) if p in self._tried],
            not_tried=[label for p, label in enumerate(self._labels) if p not in self._tried],
            answered=max(judged) >= 2,
            not_judged=list(dict.fromkeys(filter(None, map(self._metrics.detail, unjudged)))),
        )

    def _boundary(self, low: int, high: int, series: list[Cell]) -> Boundary:
        before, after = self._result(series[low]), self._result(series[high])
        failing = before if self._shows(series[low]) else after
        error, at = _followed(failing, self._bug)
        return Boundary(
            backend=before.backend,
            world_size=before.world_size,
            params=before.params,
            before=before.torch,
            after=after.torch,
            from_=before.verdict,
            to=after.verdict,
            skipped=self._labels[low + 1 : high],
            detail=self._metrics.detail(series[high]) or self._metrics.detail(series[low]),
            error=error,
            at=at,
        )


def _followed(cell: CellResult, bug: Verdict) -> tuple[str | None, str | None]:
    """Return the error that counted as the bug there, and the script's own line in it."""
    attempt = next((each for each in cell.attempts if each.verdict is bug), None)
    if not (attempt and attempt.cause):
        return None, None
    return attempt.cause.summary(), origin_of(attempt.cause, attempt).at
