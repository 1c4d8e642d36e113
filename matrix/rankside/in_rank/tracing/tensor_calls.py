"""One call of a tensor function, such as `linear` or `+`."""

from __future__ import annotations

import inspect
import re
import sys
from types import FrameType
from typing import Any

from ...trace_records import CALL, EXIT, RESULT
from .. import tensors
from . import fingerprints, gradients
from .fingerprints import tensors_in
from .replay import Replayer, bytes_in
from .trace import Draft, Trace, random_states

_EXITS = {
    "item",
    "tolist",
    "numpy",
    *(f"__{each}__" for each in "array bool float int index format repr".split()),
}
_EMPTY = re.compile(r"(new_)?empty(_like|_strided)?")
_IN_PLACE = re.compile(r"(?!__).*_|__(setitem|i(add|sub|mul|truediv|floordiv|div|mod|pow|and|or|xor))__")
_OVERWRITES = re.compile(r"(\w*(uniform|normal)|fill|zero|constant|copy|set|random|bernoulli|exponential)_")
_MOST_DRAWS_KEPT = 4


class TensorCall:
    def __init__(self, trace: Trace, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        self._trace, self._function, self._name = trace, function, name
        self._given = {**{str(at): each for at, each in enumerate(args)}, **kwargs}
        self._parts = [
            part for label, each in self._given.items() for part in fingerprints.parts_of(each, label)
        ]
        self._tensors = [(label, each) for label, each in self._parts if fingerprints.is_a_tensor(each)]
        first = next(iter(self._given), "")
        is_in_place = _IN_PLACE.fullmatch(name) or kwargs.get("inplace")
        target = "out" if kwargs.get("out") is not None else first if is_in_place else ""
        self._targets = tensors_in(self._given.get(target), target)
        is_overwritten = target == "out" or _OVERWRITES.fullmatch(name)
        self._unread = {label for label, _ in self._targets} if is_overwritten else set()
        self._states = random_states(self._parts)

    def _written(self, result: Any) -> list[Any]:
        """What it made or changed. A view is neither."""
        if self._targets:
            return [each for _, each in self._targets]
        made = [each for _, each in tensors_in(result, RESULT)]
        given = {_address(each) for _, each in self._tensors} - {None} if made else set()
        return [each for each in made if _address(each) not in given]


class CallInsideTorch(TensorCall):
    """It is not recorded. What it reads and writes counts for the span that it is in."""

    def end(self, result: Any) -> None:
        trace, written = self._trace, self._written(result)
        if not trace.spans:
            return
        span = trace.spans[-1]
        if written or self._name in _EXITS:
            read = (trace.writer_of(each) for label, each in self._tensors if label not in self._unread)
            span.reads.update(each for each in read if each is not None)
        for tensor in written:
            trace.note_written(tensor, span.number)
        span.drew |= any(not state.equal(generator.get_state()) for generator, state in self._states)
        if (
            span.drew and self._name in _EXITS and len(span.outputs) < _MOST_DRAWS_KEPT
        ):  # as a sampler's order
            span.outputs.append(trace.fingerprint(f"draws {len(span.outputs)}", self._tensors[0][1]))


class RecordedCall(TensorCall):
    def begin(self, frame: FrameType, replayer: Replayer) -> None:
        self._frame, self._replayer, self._draft = frame, replayer, None
        self._edges = gradients.edges_into(self._tensors)
        if self._targets:
            self._draft = self._with_its_inputs([each for _, each in self._targets])

    def end(self, result: Any) -> None:
        trace, written = self._trace, self._written(result)
        if self._name in _EXITS:
            draft = Draft(trace, EXIT, self._name, trace.site(self._frame), None)
            trace.add_inputs(draft, self._tensors[:1])
            draft.outputs = draft.inputs
            return trace.keep(draft)
        if not written:
            return None
        if _EMPTY.fullmatch(self._name):  # litter would differ between any two runs
            for each in map(tensors.plain, written):
                each is None or each.detach().zero_()
        draft = self._draft or self._with_its_inputs(written)
        trace.add_outputs(draft, [(f"{RESULT}.{at}", each) for at, each in enumerate(written)])
        trace.add_draws(draft, self._states)
        if draft.site.module is not None or any(each.grad_fn is not None for each in written):
            trace.phase = trace.phase if draft.phase else "forward"
        trace.keep(draft)
        return gradients.follow(trace, draft, self._edges, written)

    def _with_its_inputs(self, written: list[Any]) -> Draft:
        trace, torch = self._trace, sys.modules["torch"]
        draft = Draft(
            trace,
            CALL,
            self._name.strip("_") if "__" in self._name else self._name,
            trace.site(self._frame),
            None,
        )
        trace.add_inputs(draft, [part for part in self._parts if part[0] not in self._unread])
        # A Python function passes on all of its parameters, and releases have other ones.
        named = "" if inspect.isfunction(self._function) else " ".join(sorted(self._given))
        setting = f"{named} {torch._C._is_any_autocast_enabled()}"
        trace.add_inputs(draft, [("setting", setting)] if draft.site.is_the_jobs else [])
        trace.add_inputs(
            draft, [("trained", str([label for label, each in self._tensors if each.requires_grad]))]
        )
        met = [*(each for _, each in self._tensors), *written]
        is_a_collective = "c10d" in str(getattr(self._function, "__module__", ""))
        draft.communicates = is_a_collective or any(hasattr(each, "placements") for each in met)
        are_plain = all(
            type(each) in (torch.Tensor, torch.nn.Parameter)
            and each.layout is torch.strided
            and not each.is_meta
            for each in met
        )
        is_readable = all(each.size >= 0 for each in draft.inputs)
        if are_plain and is_readable and not (draft.communicates or _EMPTY.fullmatch(self._name)):
            self._replayer.offer(draft, self._again, dict(self._tensors), self._states, bytes_in(met))
        return draft

    def _again(self, copies: dict[str, Any], in_float64: bool) -> Any:
        torch = sys.modules["torch"]
        # Autograd refuses to change a leaf.
        copies = {**copies, **{label: copies[label].clone() for label, _ in self._targets}}

        def replace(label: str, part: Any) -> Any:
            if in_float64 and isinstance(part, torch.dtype) and part.is_floating_point:
                return torch.float64
            return copies[label] if fingerprints.is_a_tensor(part) else part

        given = {label: fingerprints.replaced(each, label, replace) for label, each in self._given.items()}
        args = [given.pop(label) for label in list(given) if label.isdecimal()]
        result = self._function(*args, **given)
        return [copies[label] for label, _ in self._targets] or result


def _address(tensor: Any) -> int | None:
    storage = fingerprints.storage_of(tensor)
    return None if storage is None else storage._cdata
