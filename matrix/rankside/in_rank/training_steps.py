"""Hear of each step of the training, and of each backward pass, through torch's own hooks.

A step is one round of the job's optimizers. Where no optimizer is heard, as when the job updates its
weights by hand or compiles the update, each loss that goes backward counts as a step.
What a CUDA graph holds is heard at each of its replays.
"""

from __future__ import annotations

from functools import partial
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple

from . import cuda_graphs, taps
from .cuda_graphs import Replayed
from .imports import after_import
from .taps import Call


class Step(NamedTuple):
    number: int  # from 1
    optimizer: Any
    has_closure: bool  # then the forward and the backward pass happen inside it

    @property
    def parameters(self) -> list[Any]:
        return [each for group in self.optimizer.param_groups for each in group["params"]]


class Backward(NamedTuple):
    outputs: tuple[Any, ...]
    losses: list[Any]  # of those. A pipeline's first stages have none
    step: int | None  # its number, if it counts as a step


before_step: list[Callable[[Step], None]] = []
after_step: list[Callable[[Step], None]] = []
before_backward: list[Callable[[Backward], None]] = []
scaler_used: list[Callable[[Any, str], None]] = []  # with the name of its method


class _Counter:
    def __init__(self) -> None:
        self.is_installed = self.is_unheard = False
        self.steps = self.losses = 0
        self.in_this_round: set[int] = set()
        self.classes: set[Any] = set()


_counter = _Counter()


def install() -> None:
    if not _counter.is_installed:
        _counter.is_installed = True
        after_import(
            {
                "torch.optim.optimizer": _watch_optimizers,
                "torch.autograd": lambda autograd: taps.tap(autograd, "_make_grads", _gradients_begun),
                "torch.amp.grad_scaler": _watch_scaler,
                "torch.cuda.amp.grad_scaler": _watch_scaler,
                "torch.cuda.graphs": cuda_graphs.watch,
            }
        )


def are_all_heard() -> bool:
    """Whether the hooks run for every optimizer that the job has made."""
    return not _counter.is_unheard and all(_runs_hooks(each.step) for each in list(_counter.classes))


def has_an_optimizer() -> bool:
    return bool(_counter.classes)


def _runs_hooks(step: Any) -> bool:
    """The first releases of torch.compile take the hooks off torch's optimizers."""
    while step is not None and "_global_optimizer_pre_hooks" not in getattr(
        getattr(step, "__code__", None), "co_names", ()
    ):
        step = getattr(step, "__wrapped__", None)
    return step is not None


def _watch_optimizers(module: Any) -> None:
    taps.tap(
        module.Optimizer, "_patch_step_function", lambda call: _counter.classes.add(type(call.arguments[0]))
    )
    if hasattr(module, "register_optimizer_step_pre_hook"):  # from torch 2.0 on
        module.register_optimizer_step_pre_hook(taps.before(_leave_the_step_as_it_is, _step_begun))
        module.register_optimizer_step_post_hook(taps.before(_leave_the_step_as_it_is, _step_ended))
    else:
        _counter.is_unheard = True


@taps.uncompiled
def _leave_the_step_as_it_is(*_: Any) -> None:
    return None


def _step_begun(call: Call) -> None:
    if call.caller is None:
        _counter.is_unheard = True
    elif _is_the_jobs(call.caller) and not cuda_graphs.is_capturing():
        _begin_step(*_optimizer_and_closure(call))


def _step_ended(call: Call) -> None:
    if call.caller is None or not _is_the_jobs(call.caller):
        return
    optimizer, has_closure = _optimizer_and_closure(call)
    if cuda_graphs.is_capturing():  # like a closure, the graph may hold the backward pass too
        both = (partial(moment, optimizer, True) for moment in (_begin_step, _end_step))
        cuda_graphs.at_each_replay(id(optimizer), Replayed(*both))
    else:
        _end_step(optimizer, has_closure)


def _optimizer_and_closure(call: Call) -> tuple[Any, bool]:
    optimizer, args, kwargs = call.arguments
    return optimizer, any(map(callable, [*args[1:], kwargs.get("closure")]))


def _begin_step(optimizer: Any, has_closure: bool) -> None:
    # By its first parameter, since a job may make a new optimizer for each epoch.
    key = id(next((each for group in optimizer.param_groups for each in group["params"]), None))
    if key in _counter.in_this_round or not _counter.steps:
        _counter.steps, _counter.in_this_round = _counter.steps + 1, set()
    _counter.in_this_round.add(key)
    _tell(before_step, Step(_counter.steps, optimizer, has_closure))


def _end_step(optimizer: Any, has_closure: bool) -> None:
    _tell(after_step, Step(_counter.steps, optimizer, has_closure))


def _is_the_jobs(hooks: FrameType) -> bool:
    """Whether it is neither inside another optimizer's step nor the empty one of a distributed checkpoint."""
    return not any(
        frame.f_code is hooks.f_code or frame.f_code.co_name == "_init_optim_state"
        for frame in _callers(hooks)
    )


def _callers(frame: FrameType) -> Iterator[FrameType]:
    while frame.f_back is not None:
        frame = frame.f_back
        yield frame


def _gradients_begun(call: Call) -> None:
    if call.caller is None or call.caller.f_code.co_name != "backward":
        return
    outputs, gradients = call.arguments[:2]
    tensors = [(out, given) for out, given in zip(outputs, gradients) if hasattr(out, "grad_fn")]
    losses = [out for out, given in tensors if given is None or out.ndim == 0]
    if cuda_graphs.is_capturing():
        kept = [loss.detach() for loss in losses]  # each replay writes into their memory
        cuda_graphs.at_each_replay(object(), Replayed(after=partial(_go_backward, tuple(kept), kept)))
    else:
        _go_backward(tuple(outputs), losses)


def _go_backward(outputs: tuple[Any, ...], losses: list[Any]) -> None:
    is_a_step = losses and not _counter.steps and not (has_an_optimizer() and are_all_heard())
    _counter.losses += bool(losses)
    _tell(before_backward, Backward(outputs, losses, _counter.losses if is_a_step else None))


def _watch_scaler(module: Any) -> None:
    if "update" in vars(module.GradScaler):  # and not in a subclass that only keeps the old name alive
        taps.tap(module.GradScaler, "_check_scale_growth_tracker", _scaler_was_asked)


def _scaler_was_asked(call: Call) -> None:
    if call.caller is not None and not cuda_graphs.is_capturing():
        _tell(scaler_used, call.arguments[0], call.caller.f_code.co_name)


def _tell(listeners: list[Callable[..., None]], *event: Any) -> None:
    for listener in listeners:
        listener(*event)
