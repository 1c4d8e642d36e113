"""The search for the causes of one difference in the training, and the traced runs that it needs."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from matrix.core.grouping import grouped
from matrix.rankside.trace_records import COMPILED
from matrix.store.decisions import RootCause
from matrix.store.results import Attempt, Tracing, Trial
from matrix.store.traces import read_trace, trace_files
from matrix.upgrade.causes import words
from matrix.upgrade.causes.alignment import AlignedRank, Call
from matrix.upgrade.causes.flow import Flow
from matrix.upgrade.causes.origins import Judge, Origin
from matrix.upgrade.causes.symptoms import Symptom
from matrix.upgrade.training.gaps import Gaps

MOST_RUNS = 3  # on each side
_MOST_OTHER_CAUSES = 3
_Files = tuple[tuple[int, Path], ...]


class Traced(NamedTuple):
    """One traced run of each side."""

    flow: Flow
    calls: list[Call]  # that lead to the symptom
    origins: list[Origin]
    suspects: list[Call]
    gaps: Gaps
    is_for_the_draws: bool  # and not for what blocks


class Search:
    def __init__(self, symptom: Symptom) -> None:
        self._symptom, self._runs = symptom, symptom.runs
        self.wanted: Trial | None = None
        self._traced: list[Traced] = []
        self._obstacle = "It was not traced, which takes `matrix qualify` run to its end."
        self._runs_used = 0

    def causes(self) -> list[RootCause]:
        """The first is the one that explains the symptom. None, for a harmless one that was not traced."""
        symptom = self._symptom
        first = self._trace(plan := symptom.plan)
        eager = (
            self._trace(plan.model_copy(update={"eager": True}))
            if first and first.flow.has_compiled_code
            else None
        )
        eager_differs = eager and symptom.shows_in(eager.gaps)
        if eager and not eager_differs:
            self._traced.remove(eager)
        main, latest = self._main_origin(), eager if eager_differs else first
        if (
            latest
            and latest.suspects
            and not (main and (main.proof == "replay" or main.call.forward not in latest.suspects))
        ):
            replays = tuple(dict.fromkeys(call.identity for call in latest.suspects))
            self._trace(plan.model_copy(update={"replays": replays, "eager": bool(eager_differs)}))
            main = self._main_origin()
        if symptom.plan_of_the_draws:
            self._trace(symptom.plan_of_the_draws)
        if not (main or self._traced or symptom.changes):
            return []
        lead = self._cause(main, bool(symptom.changes)) if main else self._unknown()
        if eager:
            lead.eager_differs = bool(eager_differs)
            lead.evidence.append(
                f"Without torch.compile, the sides {'differ too' if eager_differs else 'do not differ so'}."
            )
        return [lead, *map(self._cause, self._other_origins(main))]

    def _trace(self, tracing: Tracing) -> Traced | None:
        if not self._symptom.can_be_traced:
            self._obstacle = "The job does not repeat itself, so any of its calls may differ by chance."
            return None
        if self.wanted or self._runs_used == MOST_RUNS:
            return None
        self._runs_used += 1
        trial = Trial(kind="traced", only_the_reader=self._runs.share_a_writer, tracing=tracing)
        attempt = next((each for each in self._runs.subject.trials if each.trial == trial), None)
        if attempt is None:
            self.wanted = trial
        elif traced := self._read(attempt, tracing):
            self._traced.append(traced)
            return traced
        return None

    def _read(self, attempt: Attempt, tracing: Tracing) -> Traced | None:
        runs, symptom, other = self._runs, self._symptom, attempt.counterpart or attempt
        old, new = (trace_files(runs.folder_of(each), each) for each in (other, attempt))
        ranks = set(runs.watched(symptom.ruling.new[0]))
        if not (runs.watched(other) and runs.watched(attempt) and ranks == {*dict(old)} == {*dict(new)}):
            failure = next((each.cause.summary() for each in (other, attempt) if each.cause), None)
            self._obstacle = (
                f"A traced run failed: {failure}." if failure else "A traced run left no whole trace."
            )
            return None
        is_for_the_draws = tracing == symptom.plan_of_the_draws
        if not (is_for_the_draws or tracing.eager or symptom.is_repeated_by(attempt)):
            self._obstacle = "The job did not repeat its numbers when it was traced."
            return None
        flow, gaps = _flow_of(old, new), runs.gaps(other, attempt)
        if not flow.calls:
            self._obstacle = "A traced run recorded no call, as before torch 2.0 or outside the main thread."
            return None
        calls = flow.leading_to_what_is_printed() if symptom.is_printed else flow.leading_to_the_training()
        judge = Judge(flow, symptom.first_step(gaps), gaps.nudge)
        origins = list(judge.origins(calls))
        return Traced(flow, calls, origins, judge.suspects(calls), gaps, is_for_the_draws)

    def _origins(self) -> Iterator[Origin]:
        """A replay replaces what was only seen of a call, and a call replaces the graph that it is in."""
        has_calls = any(not each.flow.has_compiled_code for each in self._traced if not each.is_for_the_draws)
        best: dict[tuple[str, bool], Origin] = {}
        for traced in self._traced:
            for origin in traced.origins:
                key = origin.call.identity, traced.is_for_the_draws
                if key not in best or origin.proof == "replay":
                    best[key] = origin
        return (each for each in best.values() if not (has_calls and each.call.new.kind == COMPILED))

    def _main_origin(self) -> Origin | None:
        """Of those that can explain the symptom, the line that behaves most unlike, or else the first."""
        origins = [each for each in self._origins() if self._symptom.may_come_from(each)]
        if not (others := [each for each in origins if each.kind == "behaviour"]):
            return min(origins, key=lambda each: each.kind != "random", default=None)
        line = _line(max(others, key=lambda each: each.difference.size))
        return next(each for each in others if _line(each) == line)

    def _other_origins(self, main: Origin | None) -> list[Origin]:
        """Each other line that behaves otherwise, and the first of each harmless kind."""
        firsts = grouped(
            (_line(each) if each.kind == "behaviour" else each.kind, each) for each in self._origins()
        )
        told = (_line(main), main.kind) if main else ()
        others = [same[0] for key, same in firsts.items() if key not in told and _line(same[0]) not in told]
        return sorted(others, key=lambda each: each.kind != "behaviour")[:_MOST_OTHER_CAUSES]

    def _cause(self, origin: Origin, blocks: bool = False) -> RootCause:
        traced = next(each for each in self._traced if origin in each.origins)
        same = [each for each in traced.origins if _line(each) == _line(origin)]
        # Ranks get there in any order.
        origin = min(
            (each for each in same if (each.call.new.step, each.kind) == (origin.call.new.step, origin.kind)),
            key=lambda each: (each.proof != "replay", each.call.rank.number),
        )
        job = self._runs.subject.scenario
        cause = words.cause_of(origin, same, traced.flow, self._runs.names, job, blocks)
        if origin.kind == "behaviour" and self._symptom.may_come_from(origin):
            cause.effect = self._symptom.effect
        return cause

    def _unknown(self) -> RootCause:
        symptom, place, how_far = self._symptom, self._symptom.place, self._obstacle
        traced = [each for each in self._traced if not each.is_for_the_draws]
        if traced and (calls := traced[-1].calls):
            call = _first_as_large_as(symptom.size / 2, calls)
            place, how_far = words.place_of(call), words.how_far(call)
        elif traced:
            how_far = "It did not show in the calls of a traced run."
        look = f"Look at what reaches {place['at']}" if place.get("at") else "Print the values of that step"
        return RootCause(
            scenario=self._runs.subject.scenario,
            kind="unknown",
            **place,
            summary=f"{symptom.summary} Its cause is unknown. {how_far}",
            next_step=f"{look} on both sides." if symptom.changes else "Nothing needs to change.",
        )


def _first_as_large_as(size: float, calls: list[Call]) -> Call:
    """Or else the first of all. Any rank speaks for the others, since they get there in any order."""
    large = [call for call in calls if call.outputs.size >= size] or calls
    by_turn = grouped((call.turn, call) for call in large)
    first = next(call.turn for call in calls if call.turn in by_turn)
    return min(by_turn[first], key=lambda call: call.rank.number)


def _line(origin: Origin) -> tuple[str, str | None]:
    return origin.call.new.name, origin.call.new.at


@lru_cache(maxsize=MOST_RUNS)  # a decision is asked for again after each run
def _flow_of(old: _Files, new: _Files) -> Flow:
    files = zip(old, new, strict=True)
    return Flow(
        [AlignedRank(rank, len(new), read_trace(was), read_trace(now)) for (rank, was), (_, now) in files]
    )
