"""One call of anything else of torch's, such as a scheduler, an initialiser or `backward`.

Each release does other things inside, so only what went in and what it left changed is recorded.
"""

from __future__ import annotations

import re
import sys
from types import FrameType
from typing import Any

from ...trace_records import ARRIVAL, COMPILED, GRADIENT, RESULT, SPAN, WEIGHT, Value
from . import choices, fingerprints, frames, optimizers
from .trace import Draft, Trace, random_states

_PHASES = {
    "torch.optim.": "optimizer",
    "torch.nn.utils.clip_grad": "optimizer",
    "torch.utils.data.": "data",
    "torch.nn.init": "init",
}
_COMMUNICATE = ("torch.distributed.", "torch.nn.parallel.")
_READ_FILES = ("torch.serialization", "torch.distributed.checkpoint")  # whose content we do not see
_C10D = "torch.distributed.distributed_c10d"
_SCHEDULERS = "torch.optim.lr_scheduler"  # one may leave the rate alone in one release only
_UNSPOKEN = re.compile(r"__\w+__|forward")


class Span(Draft):
    def __init__(self, trace: Trace, kind: str, name: str, site: frames.Site, phase: str | None) -> None:
        super().__init__(trace, kind, name, site, phase)
        self._trace, self._writes, self._settings = trace, trace.writes, optimizers.settings_of(trace)
        self._states = random_states(())
        self._arguments: list[tuple[str, Any]] = []
        self._choices: list[Value] = []
        self._made: Any = None
        self._is_a_collective = self._is_a_scheduler = self.went_backward = False
        trace.spans.append(self)

    @classmethod
    def of_a_frame(cls, trace: Trace, frame: FrameType) -> Span:
        function, package, arguments = (
            frame.f_code.co_name,
            frame.f_globals["__name__"],
            choices.arguments_of(frame),
        )
        owner = arguments.get("self")
        phase = next((phase for start, phase in _PHASES.items() if package.startswith(start)), None)
        if (
            function == "__init__"
            and isinstance(owner, sys.modules["torch"].nn.Module)
            and trace.phase in ("init", "data")
        ):
            phase = "init"
        span = cls(trace, SPAN, _name(function, owner), trace.site(frame.f_back), phase)
        is_from_workers = "MultiProcessing" in type(owner).__name__ and function == "__next__"
        if is_from_workers or package.startswith(_READ_FILES):
            span.kind = ARRIVAL
        span.communicates = package.startswith(_COMMUNICATE)
        span._is_a_collective, span._is_a_scheduler = package == _C10D, package == _SCHEDULERS
        span._made = owner if function == "__init__" else None
        span.take(arguments, are_read=package != "torch.nn.init")
        span._choices = choices.choices_among(arguments, frame) + trace.made_with.recall(span._arguments)
        return span

    def take(self, arguments: dict[str, Any], are_read: bool = True) -> None:
        self._arguments = [
            part for name, each in arguments.items() for part in fingerprints.parts_of(each, name)
        ]
        self._states = random_states(self._arguments)
        if self._is_a_collective:
            self._trace.forget_the_activations()
        if are_read:
            self._trace.add_inputs(self, self._given)

    @property
    def _given(self) -> list[tuple[str, Any]]:
        return [(label, each) for label, each in self._arguments if fingerprints.is_a_tensor(each)]

    def note_the_backward_pass(self) -> None:
        """The gradients that are there before its first one count among its inputs."""
        if not self.went_backward:
            self.inputs += [
                self._trace.fingerprint(f"{GRADIENT} {at}", each.grad, each)
                for at, each in enumerate(self._trace.parameters())
                if each.grad is not None
            ]
        self.went_backward = self.communicates = True

    def end(self, result: Any) -> None:
        trace = self._trace
        del trace.spans[trace.spans.index(self) :]
        if self._is_a_collective:
            self._collective_ended(result)
        elif self.kind == COMPILED:
            trace.add_outputs(self, fingerprints.tensors_in(result, RESULT))
        elif trace.writes > self._writes or self.went_backward:
            self._add_what_it_wrote(result)
        trace.add_draws(self, self._states)
        settings = optimizers.settings_of(trace)
        if settings != self._settings or self._is_a_scheduler:
            self.inputs += optimizers.as_values(self._settings, trace.settings_writer)
            self.outputs += optimizers.as_values(settings, None)
            trace.settings_writer = self.number
        self.inputs += self._choices
        made = result if self._made is None else self._made
        if not (fingerprints.is_a_tensor(made) or isinstance(made, sys.modules["torch"].nn.Module)):
            trace.made_with.remember(made, [each for each in self._choices if not each.is_default])
        if isinstance(self.parent, Span):
            self.parent.went_backward |= self.went_backward
        if self.outputs or self.reads or (self.communicates and self.inputs):
            self.phase = "backward" if self.went_backward else self.phase
            trace.keep(self)
        self._arguments, self._made = [], None

    def _collective_ended(self, result: Any) -> None:
        trace = self._trace
        given = self._given
        trace.forget_the_activations()
        if not any(hasattr(each, "wait") for _, each in fingerprints.parts_of(result, RESULT)):
            return trace.add_outputs(self, given)
        for _, each in given:  # they are not ready yet
            trace.note_written(each, self.number)
        return None

    def _add_what_it_wrote(self, result: Any) -> None:
        trace, torch = self._trace, sys.modules["torch"]
        returned = fingerprints.tensors_in(result, RESULT)
        given = self._given
        modules = [each for _, each in self._arguments if isinstance(each, torch.nn.Module)]
        if self.site.module is None:
            held = (each for module in modules if "_modules" in vars(module) for each in _tensors_of(module))
            given += [(f"{WEIGHT} {at}", each) for at, each in enumerate(held)]
        written = {id(each): (label, each) for label, each in (*given, *returned) if self._wrote(each)}
        trace.add_outputs(self, written.values())
        for at, parameter in enumerate(trace.parameters()):
            gradient = parameter.grad
            if gradient is not None and (self.went_backward or self._wrote(gradient)):
                trace.add_outputs(self, [(f"{GRADIENT} {at}", gradient)])
                self.outputs[-1] = self.outputs[-1]._replace(owner=id(parameter))

    def _wrote(self, tensor: Any) -> bool:
        return (self._trace.writer_of(tensor) or 0) >= self.number


def _tensors_of(module: Any) -> list[Any]:
    return [*module.parameters(), *module.buffers()]


def _name(function: str, owner: Any) -> str:
    """Name a method after the public class of torch's that it belongs to, as in `StepLR.step`."""
    if owner is None:
        return function
    classes = (each.__name__ for each in type(owner).__mro__ if each.__module__.startswith("torch."))
    name = next((each for each in classes if not each.startswith("FSDP")), type(owner).__name__)
    name = "DataLoader" if "DataLoader" in name else name
    return name if _UNSPOKEN.fullmatch(function) else f"{name}.{function}"
