"""The patch `trace`: record each call of torch in a few steps, to find where two sides part."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from typing import Any

from .. import taps, training_steps
from ..imports import after_import
from ..tracing.replay import Replayer
from ..tracing.trace import Trace
from ..tracing.tracer import Tracer
from . import EXCHANGE_VARIABLE, Context, guarded

_tracer: Tracer


def start(context: Context) -> None:
    global _tracer
    settings, trace = context.settings, Trace(context.folder, context.own_code)
    replayer = Replayer(
        trace,
        os.environ[EXCHANGE_VARIABLE],
        settings["gives"],
        settings["replayed_steps"],
        settings["replays"],
    )
    _tracer = tracer = Tracer(trace, replayer, settings["steps"], functools.partial(guarded, context))

    def optimizer_made(call: taps.Call) -> None:
        trace.optimizers.append(weakref.ref(call.arguments[0]))
        trace.phase = "data" if trace.phase == "init" else trace.phase

    def begin(torch: Any) -> None:
        process = sys.modules.get("multiprocessing.process")
        if not (process and process.current_process().daemon):  # as a DataLoader's workers are
            tracer.begin(torch)

    def forked() -> None:
        if trace.spans:  # by torch, as for a DataLoader
            tracer.stop()

    training_steps.install()
    training_steps.before_backward.append(guarded(context, tracer.backward_begun))
    training_steps.before_step.append(guarded(context, tracer.step_begun))
    training_steps.after_step.append(guarded(context, tracer.step_ended))
    os.register_at_fork(after_in_child=forked)
    after_import(
        {
            "torch": guarded(context, begin),
            "torch.optim.optimizer": lambda m: taps.tap(m.Optimizer, "_patch_step_function", optimizer_made),
            "torch._dynamo.eval_frame": guarded(context, _wrap_what_is_compiled),
        }
    )


def _wrap_what_is_compiled(eval_frame: Any) -> None:
    original = eval_frame._TorchDynamoContext.__call__

    @functools.wraps(original)
    def compile_it(compiler: Any, function: Any) -> Any:
        compiled = original(compiler, function)
        is_a_function = type(compiled) is type(compile_it)  # a module's `forward` comes here in its turn
        return (
            _tracer.as_one_call(compiled)
            if is_a_function and isinstance(compiler, eval_frame.OptimizeContext)
            else compiled
        )

    eval_frame._TorchDynamoContext.__call__ = compile_it


def finish() -> None:
    if _tracer.trace.step > 1:  # what follows the last step, such as an evaluation
        _tracer.trace.write()
    _tracer.stop()
