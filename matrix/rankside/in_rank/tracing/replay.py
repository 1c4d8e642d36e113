"""Make a call once more on copies of the old side's inputs, as it is and in float64.

The old side's run saves those inputs, and the target's finds them. The job's own tensors are left alone.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import sys
from typing import Any, Callable, Iterator

from ... import processes
from ...trace_records import CHOICE, GENERATOR, GRADIENT, NUMBER, RESULT, Replay, Value, identity
from .. import randomness, tensors
from ..release import own_rank
from . import fingerprints
from .trace import Draft, Trace

Function = Callable[[Any, bool], Any]  # of the tensors by their labels, and whether they are in float64
_LARGEST_UNASKED, _BYTES_A_STEP = 16 << 20, 256 << 20  # of one call, and of all ranks
# What a replay holds at once, in times its inputs and outputs, and the share of the peak that it may add.
_TIMES_AS_IT_IS, _TIMES_IN_FLOAT64, _SHARE_OF_MEMORY = 3, 8, 0.35


class Replayer:
    def __init__(self, trace: Trace, folder: str, gives: bool, steps: list[int], asked: list[str]) -> None:
        """In those steps, the first call of each kind is replayed without being asked for."""
        self._trace, self._folder, self._gives, self._steps, self._asked = trace, folder, gives, steps, asked
        self._kinds: set[object] = set()
        self._spent: collections.Counter[int] = collections.Counter()

    def offer(
        self,
        draft: Draft,
        function: Function,
        given: dict[str, Any],
        states: list[tuple[Any, Any]],
        size: int,
    ) -> None:
        """`states`: the generators as they were before the call. `size`: of its inputs and outputs."""
        room = (
            _SHARE_OF_MEMORY * (processes.memory("self", "VmHWM") or 0) if size > _LARGEST_UNASKED else None
        )
        draft.can_be_replayed = room is None or _TIMES_AS_IT_IS * size <= room
        name = identity(own_rank(), draft.step, draft.key, self._trace.occurrence_of(draft))
        path = os.path.join(self._folder, name)
        is_due = self._is_chosen(draft, name, given, size) if self._gives else os.path.exists(path)
        if not (is_due and draft.can_be_replayed):
            return
        of_states = {f"{GENERATOR} {at}": state for at, (_, state) in enumerate(states)}
        with contextlib.suppress(Exception):  # such a call is judged without a replay
            if self._gives:
                _save(path, {**given, **of_states})
            else:
                of_states, given = _loaded(path, of_states), _loaded(path, given)
            inputs = [
                each for each in draft.inputs if each.form in (NUMBER, CHOICE) and each.label not in of_states
            ]
            inputs += [fingerprints.of_a_tensor(label, each) for label, each in given.items()]
            starts = [(generator, state) for (generator, _), state in zip(states, of_states.values())]
            in_float64 = room is None or _TIMES_IN_FLOAT64 * size <= room
            draft.replays = _replays(function, given, starts, inputs, in_float64)

    def _is_chosen(self, draft: Draft, name: str, given: dict[str, Any], size: int) -> bool:
        if self._asked:
            return name in self._asked
        kind = draft.step, draft.key, str([(each.shape, each.dtype) for each in given.values()])
        room = _BYTES_A_STEP // int(os.environ.get("WORLD_SIZE", 1)) - self._spent[draft.step]
        if draft.step not in self._steps or kind in self._kinds or size > min(room, _LARGEST_UNASKED):
            return False
        self._kinds.add(kind)
        self._spent[draft.step] += size
        return True


def bytes_in(some: Any) -> int:
    return sum(each.numel() * each.element_size() for each in some)


def _save(path: str, given: dict[str, Any]) -> None:
    """Not with torch.save, which another release may not read."""
    about = [[label, list(each.shape), str(each.dtype)] for label, each in given.items()]
    with open(path, "xb") as file:
        file.write(json.dumps(about).encode() + b"\n")
        for each in given.values():
            each = each.detach().cpu().resolve_conj().resolve_neg().contiguous()
            file.write(randomness.bytes_of(each))


def _loaded(path: str, own: dict[str, Any]) -> dict[str, Any]:
    """Return the other side's tensors where they are of the same form as these."""
    torch, found = sys.modules["torch"], dict(own)
    with open(path, "rb") as file:
        for label, shape, dtype in json.loads(file.readline()):
            theirs = torch.empty(shape, dtype=getattr(torch, dtype.rpartition(".")[2]), device="cpu")
            if label in own and (own[label].shape, own[label].dtype) == (theirs.shape, theirs.dtype):
                file.readinto(randomness.bytes_of(theirs))
                found[label] = (
                    torch.empty_like(own[label]).copy_(theirs).requires_grad_(own[label].requires_grad)
                )
            else:
                file.seek(bytes_in([theirs]), os.SEEK_CUR)
    return found


def _replays(
    function: Function,
    given: dict[str, Any],
    starts: list[tuple[Any, Any]],
    inputs: list[Value],
    in_float64: bool,
) -> list[Replay]:
    with _started_from(starts):
        passes = _both_passes(function, given, False)
    exact: list[dict[str, Any]] = []
    with contextlib.suppress(RuntimeError, TypeError, ValueError), _started_from(
        starts
    ), _float64_by_default():
        exact = _both_passes(function, given, True) if in_float64 else []
    return [
        Replay(inputs, _fingerprints(outputs), _fingerprints(truth), _error(outputs, truth))
        for outputs, truth in zip(passes, [*exact, {}, {}])
    ]


def _both_passes(function: Function, given: dict[str, Any], in_float64: bool) -> list[dict[str, Any]]:
    torch = sys.modules["torch"]
    copies = {
        label: each.detach()
        .to(torch.float64 if in_float64 and each.is_floating_point() else each.dtype, copy=True)
        .requires_grad_(each.requires_grad)
        for label, each in given.items()
    }
    # Activation checkpointing counts the tensors that are saved, and the innermost hooks win.
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda each: each):
        outputs = dict(fingerprints.tensors_in(function(copies, in_float64), RESULT))
    ends = [each for each in outputs.values() if each.requires_grad and each.is_floating_point()]
    leaves = {f"{GRADIENT} {label}": each for label, each in copies.items() if each.requires_grad}
    passes = [{label: each.detach() for label, each in outputs.items()}]
    with contextlib.suppress(RuntimeError):  # it has no backward pass
        if ends and leaves:
            signs = list(map(fingerprints.signs_like, ends))
            gradients = torch.autograd.grad(ends, list(leaves.values()), signs, allow_unused=True)
            passes.append({label: each for label, each in zip(leaves, gradients) if each is not None})
    return passes


def _fingerprints(outputs: dict[str, Any]) -> list[Value]:
    return [fingerprints.of_a_tensor(label, each) for label, each in outputs.items()]


def _error(outputs: dict[str, Any], exact: dict[str, Any]) -> float | None:
    off = whole = 0.0
    for label, truth in exact.items():
        truth, own = tensors.local(truth), tensors.local(outputs.get(label))
        if truth is not None and own is not None and own.shape == truth.shape:
            off += float((truth - own).nan_to_num_(0.0, 0.0, 0.0).norm()) ** 2
            whole += float(truth.nan_to_num(0.0, 0.0, 0.0).norm()) ** 2
    return (off / whole) ** 0.5 if whole else None


@contextlib.contextmanager
def _started_from(starts: list[tuple[Any, Any]]) -> Iterator[None]:
    with contextlib.ExitStack() as undoing:
        for generator, state in starts:
            undoing.callback(generator.set_state, generator.get_state())
            generator.set_state(state)
        yield


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    torch = sys.modules["torch"]
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(default)
