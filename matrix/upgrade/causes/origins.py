"""Which calls made a difference of their own, and of what kind. docs/causes.md gives the rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from matrix.rankside.trace_records import ARRIVAL, BACKWARD, CALL, COMPILED, EXIT, SPAN, STEP
from matrix.store.decisions import CauseKind
from matrix.upgrade.causes.alignment import Call
from matrix.upgrade.causes.differences import Difference, paired
from matrix.upgrade.causes.flow import Flow

_OTHER_MATHS = 2e-7  # in float64, which may still hold constants that were rounded to float32
_LEAST_ROUNDING, _OF_A_NUMBER, _OF_AN_UPDATE = 1e-5, 1e-6, 1e-3
_ROUNDINGS, _ROUNDINGS_WHEN_COMPILED = 4, 40
_TIMES_AS_WRONG = 8  # then a side has lost more than rounding's luck
_JUMP, _SUSPICIOUS, _MOST_SUSPECTS = 10, 2, 12
_LEAP, _LEAST_LEAP = 1e4, 0.02  # for a difference that is no factor
_TIMES_THE_RUN = 30  # a replay that differs so much more than the run did has found something else


@dataclass(frozen=True)
class Origin:
    call: Call
    kind: CauseKind
    difference: Difference
    proof: Literal["replay", "equal inputs", "jump"]
    exact: Difference | None = None  # of the replays in float64
    errors: tuple[float, float] | None = None  # each side's, against float64


@dataclass(frozen=True)
class Judge:
    flow: Flow
    first_step: int  # in which the sides differ. After it, any state that we do not see may differ too
    rounding: float  # of the coarsest type in which the job computes

    def origins(self, calls: list[Call]) -> Iterator[Origin]:
        for call in calls:
            is_its_own = call.new.kind not in (ARRIVAL, EXIT) and not call.handed_on_from
            if is_its_own and call.outputs.is_comparable:
                yield from filter(None, [self._by_its_replay(call) or self._as_it_ran(call)])

    def suspects(self, calls: list[Call]) -> list[Call]:
        """Choose the calls to replay next: those that widened the difference most."""

        def widening(call: Call) -> float:
            before = self.flow.difference_before(call)
            return 1e30 if before is None else call.outputs.size / max(before, self._tolerance(call) / _JUMP)

        untried = (
            call
            for call in calls
            if call.forward.new.can_be_replayed
            and not call.forward.old.replays
            and call.outputs.is_comparable
        )
        ranked = sorted(((widening(call), call) for call in untried), key=lambda each: -each[0])
        return [call.forward for factor, call in ranked[:_MOST_SUSPECTS] if factor > _SUSPICIOUS]

    def _by_its_replay(self, call: Call) -> Origin | None:
        if not (replays := call.replays):
            return None
        old, new = replays
        difference = Difference(paired(old.outputs, new.outputs))
        if not difference or difference.size > _TIMES_THE_RUN * max(call.outputs.size, self._tolerance(call)):
            return None
        exact = Difference(paired(old.exact, new.exact)) if old.exact and new.exact else None
        errors = (old.error, new.error) if old.error is not None and new.error is not None else None
        kind = self._kind(call, difference)
        if exact is not None and not (
            call.forward.new.drew or difference.other_form or difference.other_nans
        ):
            is_as_exact = errors is not None and max(errors) <= _TIMES_AS_WRONG * min(errors)
            kind = "behaviour" if exact.size > _OTHER_MATHS else "rounding" if is_as_exact else kind
        return Origin(call, kind, difference, "replay", exact, None if call.forward.new.drew else errors)

    def _as_it_ran(self, call: Call) -> Origin | None:
        outputs, before = call.outputs, self.flow.difference_before(call)
        sees_all = call.new.kind in (CALL, BACKWARD, STEP) or not outputs.rounding
        if before is None and (sees_all or call.new.step <= self.first_step):
            return Origin(call, self._kind(call, outputs), outputs, "equal inputs")
        if call.replays or call.forward.new.can_be_replayed:
            return None
        return Origin(call, "behaviour", outputs, "jump") if self._jumps(call, before or 0) else None

    def _jumps(self, call: Call, before: float) -> bool:
        """Whether it widens a difference as rounding cannot."""
        outputs = call.outputs
        if outputs.size <= _JUMP * max(before, self._tolerance(call)):
            return False
        if outputs.ratio is not None or outputs.other_nans or outputs.other_form:
            return True
        # Rounding can do that much to a choice, to Adam's update and to a sum that cancels out.
        is_smooth = outputs.rounding and call.new.kind != STEP and not call.new.drew
        largest = max((old.moments[2] for old, _ in call.inputs.pairs if old.rounding), default=0)
        cancels = sum(old.moments[2] for old, _ in outputs.widest) < largest / _LEAP**2
        return bool(is_smooth) and not cancels and outputs.size > max(_LEAST_LEAP, _LEAP * before)

    def _kind(self, call: Call, difference: Difference) -> CauseKind:
        if difference.other_form or difference.other_nans:
            return "behaviour"
        if not difference.widest:  # it only left the generator in another state
            return "random"
        if difference.size <= self._tolerance(call):
            return "rounding"
        is_a_shuffle = call.new.kind == SPAN and call.new.phase == "data"
        drew = call.forward.new.drew or call.forward.old.drew
        return "random" if drew and (is_a_shuffle or difference.are_other_draws) else "behaviour"

    def _tolerance(self, call: Call) -> float:
        """How far rounding can take its outputs apart."""
        rounding = max(call.inputs.rounding, call.outputs.rounding)
        if not rounding:
            return _OF_A_NUMBER
        if call.new.kind == STEP:
            return max(_OF_AN_UPDATE, _ROUNDINGS * rounding)
        if call.new.phase in ("forward", "backward"):
            rounding = max(rounding, self.rounding)
        return max(
            _LEAST_ROUNDING,
            (_ROUNDINGS_WHEN_COMPILED if call.new.kind == COMPILED else _ROUNDINGS) * rounding,
        )
