"""The backward pass: each call's part in it, and the gradients before the ranks reduce them."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable

from ...trace_records import BACKWARD, GRADIENT, Value
from .. import precision, taps
from . import fingerprints
from .trace import Draft, Trace

_SEEN = "matrix"  # a key in a node's metadata


def edges_into(tensors: Iterable[tuple[str, Any]]) -> dict[object, tuple[str, int]]:
    """Map each edge of the graph that leads to one of a call's inputs to its label and its id."""
    edges: dict[object, tuple[str, int]] = {}
    for label, tensor in tensors:
        if tensor.grad_fn is not None:
            tensor.grad_fn.metadata[_SEEN] = True
            edges.setdefault((tensor.grad_fn, tensor.output_nr), (label, id(tensor)))
        elif tensor.requires_grad:
            edges.setdefault(id(tensor), (label, id(tensor)))
    return edges


def follow(trace: Trace, call: Draft, edges: dict[object, tuple[str, int]], outputs: list[Any]) -> None:
    """Hook the nodes that a call added. Releases split it otherwise, so only its edges count."""
    ends: dict[Any, dict[int, int]] = {}
    for at, output in enumerate(outputs):
        if output.grad_fn is not None and _SEEN not in output.grad_fn.metadata:
            ends.setdefault(output.grad_fn, {})[output.output_nr] = at
    trace.last_uses.update({owner: (call.number, label) for label, owner in edges.values()})
    backward, waiting = _Backward(trace, call), list(ends)
    while waiting:
        node, leaving = waiting.pop(), {}
        if _SEEN in node.metadata:
            continue
        node.metadata[_SEEN] = True
        for at, (following, number) in enumerate(node.next_functions):
            is_a_leaf = type(following).__name__ == "AccumulateGrad"
            edge = id(following.variable) if is_a_leaf else (following, number)
            if edge in edges:
                leaving[at] = edges[edge]
            elif following is not None and not is_a_leaf:
                waiting.append(following)
        if leaving or node in ends:
            backward.hooks_left += 1
            node.register_hook(_hook(functools.partial(backward.passed, ends.get(node, {}), leaving)))


class _Backward:
    def __init__(self, trace: Trace, call: Draft) -> None:
        self._trace, self._call, self.hooks_left = trace, call, 0
        self._entering: list[Value] = []
        self._leaving: dict[tuple[str, int], Any] = {}

    def passed(
        self, ends: dict[int, int], leaving: dict[int, tuple[str, int]], results: Any, given: Any
    ) -> None:
        trace, call = self._trace, self._call
        self.hooks_left -= 1
        if self.hooks_left < 0:  # the graph was kept, and goes backward again
            return
        for number, at in ends.items():
            if given[number] is not None:
                self._entering.append(fingerprints.of_a_tensor(f"{GRADIENT} {at}", given[number]))
        for at, to in leaving.items():
            if results[at] is not None:
                self._leaving[to] = self._leaving[to] + results[at] if to in self._leaving else results[at]
        if not self.hooks_left:
            draft = Draft(trace, BACKWARD, call.name, call.site, "backward")
            draft.key, draft.occurrence, draft.step = f"{call.key}b", call.occurrence, call.step
            draft.inputs, draft.reads, draft.communicates = self._entering, {call.number}, call.communicates
            draft.outputs = [
                fingerprints.of_a_tensor(f"{GRADIENT} {label}", each)._replace(owner=owner)
                for (label, owner), each in sorted(self._leaving.items(), key=lambda item: item[0])
            ]
            self._leaving = {}
            trace.keep(draft)


class LocalGradients:
    """What one backward pass hands to the parameters, before DDP or FSDP has seen it."""

    def __init__(self, trace: Trace, outputs: Iterable[Any]) -> None:
        # Releases walk the graph in other orders.
        places = {id(each): (at, "") for at, each in enumerate(trace.parameters())}
        leaves = sorted(
            precision.leaves_of(outputs),
            key=lambda leaf: (
                id(leaf) in places,
                places.get(id(leaf)) or trace.last_uses.get(id(leaf), (0, "")),
            ),
        )
        self._values: dict[int, Value] = {}
        self._handles = [
            leaf.register_hook(_hook(functools.partial(self._arrived, at, id(leaf))))
            for at, leaf in enumerate(leaves)
        ]

    def _arrived(self, at: int, owner: int, gradient: Any) -> None:
        self._values[at] = fingerprints.of_a_tensor(f"{GRADIENT} {at}", gradient)._replace(owner=owner)

    def ended(self) -> list[Value]:
        for handle in self._handles:
            handle.remove()
        return [value for _, value in sorted(self._values.items())]


def _hook(listener: Callable[..., None]) -> Callable[..., None]:
    def heard(_: bool, *gradients: Any) -> None:
        with fingerprints.unseen():
            listener(*gradients)

    return lambda *gradients: taps.aside(lambda compiling: heard(compiling, *gradients))
