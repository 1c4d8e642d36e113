"""Hear of each call of torch in the chosen steps.

Tensor functions come through a TorchFunctionMode, and everything else through Python's trace function. Both
are taken away in the other steps, and while compiled code runs.
"""

from __future__ import annotations

import _thread
import functools
import sys
from types import FrameType
from typing import Any, Callable

from ...trace_records import ARRIVAL, COMPILED
from .. import taps
from ..training_steps import Backward, Step
from . import fingerprints, frames
from .frames import Code
from .gradients import LocalGradients
from .optimizers import OptimizerStep
from .replay import Replayer
from .spans import Span
from .tensor_calls import CallInsideTorch, RecordedCall, TensorCall
from .trace import Draft, Trace

_COMPILE = "torch.compile"
# Questions are too many to look at, and `backward` is heard through the trace function.
_PASSED_ON = {"__get__", "__set__", "__len__", "__hash__", "size", "dim", "numel", "stride", "backward"}


class _BackwardPass:
    def __init__(self, had_the_mode: bool) -> None:
        self.had_the_mode = had_the_mode
        self.gradients: LocalGradients | None = None
        self.step: int | None = None  # for a job in which it ends one


class Tracer:
    def __init__(
        self, trace: Trace, replayer: Replayer, steps: list[int], guarded: Callable[..., Any]
    ) -> None:
        self.trace, self._replayer, self._steps, self._guarded = trace, replayer, steps, guarded
        self._thread = _thread.get_ident()
        self._mode: Any = None
        self._is_on = self._is_busy = self._has_compiled_code = False
        self._stepped: set[int] = set()  # the parameters, in this step
        self._step: OptimizerStep | None = None
        self._with_a_closure: Step | None = None
        self._passes: list[_BackwardPass] = []

    def begin(self, torch: Any) -> None:
        tracer = self

        class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                return tracer._call(func, args, kwargs or {})

        self._mode = Mode()
        torch.autograd.set_multithreading_enabled(False)  # a GPU's backward would have threads of its own
        self._turn(1 in self._steps)

    def stop(self) -> None:
        self._steps = []
        self._turn(False)

    def _turn(self, on: bool) -> None:
        if self._mode is not None and _thread.get_ident() == self._thread:
            self._is_on = on
            self._place_the_mode(on)
            sys.settrace(self._function_entered if on else None)

    def _place_the_mode(self, present: bool) -> bool:
        """Return whether it was there. The job's own modes stay as they are."""
        native = sys.modules["torch"]._C
        stack = [native._pop_torch_function_stack() for _ in range(native._len_torch_function_stack())]
        others = [mode for mode in reversed(stack) if mode is not self._mode]
        for mode in [*others, self._mode] if present else others:
            native._push_on_torch_function_stack(mode)
        return len(others) < len(stack)

    @property
    def _is_listening(self) -> bool:
        is_ours = self._is_busy or self._thread in taps.threads_aside
        return self._is_on and not is_ours and _thread.get_ident() == self._thread and not self.trace.is_full

    def _record(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Run our own code unheard. If it fails, the job goes on and the event is lost."""
        results: list[Any] = [None]
        was_busy, self._is_busy = self._is_busy, True
        try:
            with fingerprints.unseen():
                self._guarded(lambda: results.append(work(*arguments)))()
        finally:
            self._is_busy = was_busy
        return results[-1]

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        function = frames.as_called(function, sys._getframe(2))
        name = str(getattr(function, "__name__", "")).partition(".")[0]
        if name in _PASSED_ON or not self._is_listening:
            return function(*args, **kwargs)
        call = self._record(self._call_begun, function, name, sys._getframe(2), args, kwargs)
        self._is_busy = True
        try:
            result = function(*args, **kwargs)
        finally:
            self._is_busy = False
        if call:
            self._record(call.end, result)
        return result

    def _call_begun(self, function: Any, name: str, frame: FrameType, *arguments: Any) -> TensorCall:
        if frames.caller_of(frame) is Code.TORCH:
            return CallInsideTorch(self.trace, function, name, *arguments)
        call = RecordedCall(self.trace, function, name, *arguments)
        call.begin(frame, self._replayer)
        return call

    @taps.uncompiled
    def _function_entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        package = frame.f_globals.get("__name__")
        if self._is_busy:
            return None
        if not str(package).startswith("torch."):
            return self._closure_entered(frame) if self._with_a_closure else None
        if not self._is_listening:
            return None
        goes_backward = (package, frame.f_code.co_name) == ("torch.autograd", "backward")
        span = self._record(Span.of_a_frame, self.trace, frame) if frames.begins_a_span(frame) else None
        if goes_backward:
            had_the_mode = self._place_the_mode(False)
            self._place_the_mode(had_the_mode)
            self._passes.append(_BackwardPass(had_the_mode))
        elif not span:
            return None
        frame.f_trace_lines = False
        return functools.partial(self._function_left, span, goes_backward)

    def _closure_entered(self, frame: FrameType) -> Any:
        """An optimizer's own work begins only once its closure has returned."""

        def left(frame: FrameType, event: str, result: Any) -> Any:
            if event == "return" and self._with_a_closure:
                self._begin_the_step(self._with_a_closure, frame.f_back)
            return left

        caller = str(frame.f_back.f_globals.get("__name__")) if frame.f_back else ""
        is_the_closure = caller.startswith("torch.optim.") and caller != "torch.optim.optimizer"
        return left if is_the_closure and frames.code_of(frame) is Code.JOB else None

    def _function_left(
        self, span: Span | None, went_backward: bool, frame: FrameType, event: str, result: Any
    ) -> Any:
        if event != "return":
            return frame.f_trace
        frame.f_trace = None  # a generator is a new span each time that it goes on
        backward = self._passes.pop() if went_backward else None
        if backward and backward.gradients:
            self._is_busy = False
            self._record(self._backward_ended, frame, backward.gradients)
            self._place_the_mode(backward.had_the_mode)
        self._end(span, result)
        if backward and backward.step:
            self._go_on_to(backward.step + 1)
        return None

    def _end(self, span: Span | None, result: Any) -> None:
        if span and span in self.trace.spans:
            self._record(span.end, result)

    def backward_begun(self, backward: Backward) -> None:
        if not self._passes or self._passes[-1].gradients:
            if backward.step and not self._passes:
                self._go_on_to(backward.step + 1)
            return
        trace, under_way = self.trace, self._passes[-1]
        with fingerprints.unseen():
            under_way.gradients, under_way.step = LocalGradients(trace, backward.outputs), backward.step
            for span in (each for each in trace.spans[-1:] if isinstance(each, Span)):
                span.note_the_backward_pass()
        trace.phase, self._is_busy = "backward", self._has_compiled_code
        self._place_the_mode(not self._has_compiled_code)  # for the job's hooks and its own functions

    def _backward_ended(self, frame: FrameType, gradients: LocalGradients) -> None:
        trace = self.trace
        kind, name = (COMPILED, _COMPILE) if self._has_compiled_code else (ARRIVAL, "backward")
        draft = Draft(trace, kind, name, trace.site(frame), "backward")
        draft.key, draft.outputs = f"{draft.key}g", gradients.ended()
        trace.keep(draft)
        trace.phase = "backward" if any(each.gradients for each in self._passes) else "optimizer"

    def step_begun(self, step: Step) -> None:
        if step.number != self.trace.step:
            self._go_on_to(step.number)
        self._with_a_closure = step if step.has_closure else None
        if not step.has_closure:
            self._begin_the_step(step, sys._getframe())

    def _begin_the_step(self, step: Step, frame: FrameType | None) -> None:
        if self._is_on and not self._is_busy and _thread.get_ident() == self._thread and not self._step:
            self.trace.phase = "optimizer"
            self._step = self._record(OptimizerStep, self.trace, step, frame, self._replayer)

    def step_ended(self, step: Step) -> None:
        self._with_a_closure = None
        ended, self._step = self._step, None
        if ended:
            self._record(ended.end)
        self._stepped.update(map(id, step.parameters))
        if all(id(each) in self._stepped for each in self.trace.parameters()):
            self._go_on_to(step.number + 1)

    def _go_on_to(self, step: int) -> None:
        trace = self.trace
        if trace.step in self._steps:
            self._guarded(trace.write)()
        trace.step, trace.phase, self._stepped = step, "data", set()
        if not self._is_busy and self._is_on is not (step in self._steps):
            self._turn(not self._is_on)
            trace.spans.clear()
            self._passes.clear()

    def as_one_call(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a compiled function, so that the compiler meets nothing of ours."""

        @functools.wraps(compiled)
        @taps.uncompiled
        def called(*args: Any, **kwargs: Any) -> Any:
            if self._is_busy or _thread.get_ident() != self._thread:
                return compiled(*args, **kwargs)
            span = self._record(self._compiled_call, sys._getframe(1), args) if self._is_listening else None
            self._turn(False)
            self._is_busy = self._has_compiled_code = True
            try:
                result = compiled(*args, **kwargs)
            finally:
                self._is_busy = False
                self._turn(self.trace.step in self._steps)
            self._end(span, result)
            return result

        return called

    def _compiled_call(self, frame: FrameType, args: Any) -> Span:
        self.trace.phase = "backward" if self._passes else "forward"
        span = Span(self.trace, COMPILED, _COMPILE, self.trace.site(frame), None)
        span.take({str(at): each for at, each in enumerate(args)})
        return span
