"""An optimizer's step, and the numbers that steer it."""

from __future__ import annotations

import collections
import functools
import inspect
import sys
from types import FrameType
from typing import Any, Iterable

from ...trace_records import GRADIENT, STEP, UPDATE, WEIGHT, Value
from .. import tensors
from ..training_steps import Step
from . import fingerprints
from .replay import Replayer, bytes_in
from .trace import Draft, Trace

_BYTES_OF_WEIGHTS_REPLAYED = 3 << 20


def settings_of(trace: Trace) -> dict[str, float]:
    return _settings(trace.parameter_groups())


def _settings(groups: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The rate, the decay and the like. A rate that is a tensor is left to the update to show."""
    return {
        f"{name} {label}": float(number)
        for at, group in enumerate(groups)
        for name, setting in group.items()
        if name != "params" and isinstance(name, str)
        for label, number in fingerprints.parts_of(setting, str(at))
        if isinstance(number, (int, float)) and not isinstance(number, bool)
    }


def as_values(settings: dict[str, float], source: int | None) -> list[Value]:
    values = (fingerprints.of(label, number) for label, number in settings.items())
    return [each._replace(source=source) for each in values if each]


class OptimizerStep(Draft):
    def __init__(self, trace: Trace, step: Step, frame: FrameType | None, replayer: Replayer) -> None:
        name = f"{type(step.optimizer).__name__}.step"
        super().__init__(trace, STEP, name, trace.site(frame), "optimizer")
        self._trace, self._parameters, optimizer = trace, step.parameters, step.optimizer
        package = inspect.unwrap(type(optimizer).step).__module__
        self.inputs += as_values(_settings(optimizer.param_groups), trace.settings_writer)
        # It skips a parameter with no gradient, but not one whose gradient is zero.
        self.inputs += as_values({"trained": sum(each.grad is not None for each in self._parameters)}, None)
        for at, parameter in enumerate(self._parameters):
            for label, tensor in _held(optimizer, parameter, at).items():
                self.inputs.append(trace.fingerprint(label, tensor, parameter))
        self.communicates = package.startswith("torch.distributed.")
        if package.startswith("torch.optim."):
            chosen = _few_of(optimizer)
            given = {
                label: tensors.plain(tensor).detach()
                for at, parameter in chosen.values()
                for label, tensor in _held(optimizer, parameter, at).items()
            }
            again = functools.partial(_step_of_a_copy, optimizer, chosen)
            replayer.offer(self, again, given, [], bytes_in(given.values()))
        trace.spans.append(self)

    def end(self) -> None:
        trace, before = self._trace, {each.label: each for each in self.inputs}
        if self in trace.spans:  # after a closure, it has gone with the span of `step`
            del trace.spans[trace.spans.index(self) :]
        for at, parameter in enumerate(self._parameters):
            trace.note_written(parameter, self.number)
            now = trace.fingerprint(f"{UPDATE} {at}", parameter)
            sketch = [after - was for after, was in zip(now.sketch, before[f"{WEIGHT} {at}"].sketch)]
            moments = [0.0, 0.0, sum(each * each for each in sketch)]
            self.outputs.append(now._replace(sketch=sketch, moments=moments, source=None))
        trace.keep(self)


def _held(optimizer: Any, parameter: Any, at: int) -> dict[str, Any]:
    state = optimizer.state.get(parameter, {}) if hasattr(optimizer.state, "get") else {}
    held = {WEIGHT: parameter, GRADIENT: parameter.grad, **state}
    return {f"{name} {at}": each for name, each in held.items() if fingerprints.is_a_tensor(each)}


def _few_of(optimizer: Any) -> dict[int, tuple[int, Any]]:
    """Choose the smallest parameters of each group, with their places, by their ids."""
    chosen, places = (
        {},
        {id(p): at for at, p in enumerate(p for g in optimizer.param_groups for p in g["params"])},
    )
    for group in optimizer.param_groups:
        room = _BYTES_OF_WEIGHTS_REPLAYED // len(optimizer.param_groups)
        for parameter in sorted(group["params"], key=lambda each: each.numel()):
            local, gradient = tensors.local(parameter), tensors.local(parameter.grad)
            room -= 0 if local is None else bytes_in([local])
            if room >= 0 and local is not None and gradient is not None and gradient.shape == local.shape:
                chosen[id(parameter)] = places[id(parameter)], parameter
    return chosen


def _step_of_a_copy(
    optimizer: Any, chosen: dict[int, tuple[int, Any]], copies: dict[str, Any], in_float64: bool
) -> list[Any]:
    """Return the updates. It runs none of the hooks."""
    copy = object.__new__(type(optimizer))
    vars(copy).update(vars(optimizer), state=collections.defaultdict(dict), param_groups=[])
    weights = []
    for group in optimizer.param_groups:
        copy.param_groups.append({**group, "params": []})
        for at, parameter in (chosen[id(each)] for each in group["params"] if id(each) in chosen):
            weight, state = copies[f"{WEIGHT} {at}"].clone(), optimizer.state.get(parameter, {})
            weight.grad = copies[f"{GRADIENT} {at}"]
            copy.state[weight] = {name: copies.get(f"{name} {at}", each) for name, each in state.items()}
            copy.param_groups[-1]["params"].append(weight)
            weights.append((weight, copies[f"{WEIGHT} {at}"]))
    with sys.modules["torch"].no_grad():
        inspect.unwrap(type(optimizer).step)(copy)
        return [after.double().sub(before).to(after.dtype) for after, before in weights]
