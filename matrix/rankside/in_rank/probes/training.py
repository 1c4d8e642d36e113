"""Record each step of the training, as `training_rows` describes. It reads, and changes nothing."""

from __future__ import annotations

import atexit
import functools
import math
import mmap
import os
import sys
import time
from array import array
from typing import Any, NamedTuple

from ... import processes
from ...training_rows import FIELDS, LOSSES, PARTS, STEPS
from .. import (
    crowding,
    cuda_graphs,
    device_clock,
    peaks,
    precision,
    randomness,
    taps,
    tensors,
    training_steps,
)
from ..imports import after_import
from ..release import own_rank
from ..training_steps import Backward, Step
from . import Context, guarded

_EVERY_STEP_UNTIL = 1024  # then every second step until twice as many, and so on
_ROWS_KEPT_ON_A_GPU = 100  # reading them waits for the device
_GRAPHS_LOOKED_AT = 2
_FEW = 5
_CLIPPERS = ("clip_grad_norm_", "_get_total_norm")
_ON_THE_HOST = FIELDS[: FIELDS.index("loss")]


class _Row(NamedTuple):
    kind: str
    on_the_host: dict[str, float]
    on_the_device: Any
    ended: device_clock.Mark


class _Recorder:
    def __init__(self, folder: str, coarsest: precision.Precision) -> None:
        self._folder, self._precision, self._name = folder, coarsest, ""
        self._pending: list[_Row] = []
        self._thinned_out: list[_Row] = []  # the last step's, kept for the end
        self._clock = device_clock.DeviceClock()
        self._backward_passes = 0
        self._before: dict[str, Any] = {}
        self._forget_the_losses()

    def _forget_the_losses(self) -> None:
        self._loss = self._scale = None
        self._clipped: tuple[list[Any], Any] | None = None  # a few gradients, and their squares before
        self._loss_rounding = 0.0

    def backward(self, backward: Backward) -> None:
        self._backward_passes += 1
        if self._backward_passes <= _GRAPHS_LOOKED_AT:
            self._precision.look_at(backward.outputs)
        with tensors.unnoticed():
            for loss in _locals(backward.losses):
                self._loss_rounding = max(self._loss_rounding, tensors.rounding_of(loss.dtype))
                value = loss.double().sum()
                self._loss = value if self._loss is None else self._loss + value.to(self._loss.device)
            if backward.step and self._loss is not None:
                self._record(LOSSES, backward.step, {"lr": math.nan}, {}, self._loss.device)

    def scaler_used(self, scaler: Any, method: str) -> None:
        if method == "update":  # if it skipped the step, they belong to none
            self._forget_the_losses()
        else:
            self._scale = scaler._scale.double().reshape(())

    def clipping(self, call: taps.Call) -> None:
        """Clipping scales all gradients alike, so a few tell by how much."""
        is_clipping = call.caller and call.caller.f_code.co_name in _CLIPPERS
        if is_clipping and not (self._clipped or cuda_graphs.is_capturing()):
            with tensors.unnoticed():
                gradients = call.arguments[0][0]
                few = _locals(gradients[:: len(gradients) // _FEW + 1])
                self._clipped = (few, _sum_of_squares(few)) if few else None

    def _gradients(self, step: Step, device: Any) -> dict[str, Any]:
        found = _gradients(step, device)
        if self._clipped:
            few, before = self._clipped
            factor = (before / _sum_of_squares(few)).sqrt().nan_to_num(1.0, 1.0)
            found["unclipped_norm"] = found["grad_norm"] * factor.to(device)
        return found

    def before(self, step: Step) -> None:
        self._before = {}
        with tensors.unnoticed():
            weights = _locals(step.parameters)
            if weights:
                device, sample = weights[0].device, tensors.Sample(weights)
                self._before = {
                    "weight_norm": _sum_of_squares(weights).sqrt(),
                    "sample": (sample, sample.read(device)),
                    **({} if step.has_closure else self._gradients(step, device)),
                }

    def after(self, step: Step) -> None:
        values, self._before = self._before, {}
        if not values:
            return
        with tensors.unnoticed() as torch:
            weights, groups = _locals(step.parameters), step.optimizer.param_groups
            device = weights[0].device
            values.update(self._gradients(step, device) if step.has_closure else {})
            sample, before = values.pop("sample")
            after = (sample if sample.still_shows(weights) else tensors.Sample(weights)).read(device)
            stands_for = _spread(tuple(sample.stands_for), device)
            values["update_norm"] = (after - before).square_().dot(stands_for).sqrt()
            values["checksum"] = after.float().view(torch.int32).sum().double()
            rates = [_rate(group) for group in groups]
            on_the_host = {
                "lr": rates[0],
                "all_rates": sum(rate * (1 + 1 / (2 + at)) for at, rate in enumerate(rates)),
                "trained": values.pop("trained"),
                "unreduced": values.pop("unreduced"),
                "weight_precision": max(map(tensors.rounding_of, {each.dtype for each in weights})),
            }
            self._record(STEPS, step.number, on_the_host, values, device)

    def _record(
        self, kind: str, step: int, known: dict[str, float], values: dict[str, Any], device: Any
    ) -> None:
        torch = sys.modules["torch"]
        known.update(
            step=step,
            cpu_seconds=time.process_time(),
            memory=int(processes.read("/proc/self/statm").split()[1]) * mmap.PAGESIZE,
            random_state=randomness.state_digest(),
            draws=randomness.sum_of_draws("float32", "float64"),
            coarse_draws=randomness.sum_of_draws("float16", "bfloat16"),
            hidden_draws=self._precision.is_compiled or device.type != "cpu",
            precision=max(self._precision.rounding, known.get("weight_precision", 0), self._loss_rounding),
            loss_precision=self._loss_rounding,
        )
        for name, value in (("loss", self._loss), ("loss_scale", self._scale)):
            if value is not None:
                values[name] = value.to(device)
        if "loss" in values and "loss_scale" in values:
            values["loss"] = values["loss"] / values["loss_scale"]
        zero, zeros = _zeros(device)
        row = torch.stack([values.get(name, zero) for name in FIELDS[len(_ON_THE_HOST) :]])
        entry = _Row(kind, known, torch.cat([row, values.get("parts", zeros)]), device_clock.mark(device))
        self._forget_the_losses()
        if step % (1 << (step // _EVERY_STEP_UNTIL).bit_length()):
            of_this_step = (each for each in self._thinned_out if each.on_the_host["step"] == step)
            self._thinned_out = [*of_this_step, entry]
            return
        self._pending.append(entry)
        self._thinned_out = []
        if device.type == "cpu" or len(self._pending) >= _ROWS_KEPT_ON_A_GPU:
            self._write()

    def finish(self) -> None:
        self._pending += self._thinned_out
        self._thinned_out = []
        if self._pending:
            with tensors.unnoticed():
                self._write()

    def _write(self) -> None:
        pending, self._pending = self._pending, []
        for kind, known, on_the_device, ended in pending:
            known["at"] = self._clock.time_of(ended)
            on_the_host = [known.get(name, 0) for name in _ON_THE_HOST]
            self._name = self._name or f"{own_rank()}-{time.monotonic_ns()}"
            with open(os.path.join(self._folder, self._name + kind), "ab", buffering=0) as file:
                file.write(array("d", on_the_host + on_the_device.tolist()))


def _locals(candidates: Any) -> list[Any]:
    return [each for each in map(tensors.local, candidates) if each is not None]


def _sum_of_squares(some: list[Any]) -> Any:
    return tensors.squares(some, some[0].device)[0].sum()


def _gradients(step: Step, device: Any) -> dict[str, Any]:
    parameters, trained, unreduced = step.parameters, 0, 0
    readable, their_parts = [], []
    for at, gradient in enumerate(each.grad for each in parameters):
        part, local = at * PARTS // max(PARTS, len(parameters)), tensors.local(gradient)
        trained += gradient is not None
        if local is not gradient:
            unreduced |= any(each.is_partial() for each in getattr(gradient, "placements", ())) << part
        if local is not None:
            readable.append(local)
            their_parts.append(part)
    squares, runs = tensors.squares(readable, device)
    part_of_each = _spread(tuple((their_parts[at], rows) for at, rows in runs), device)
    parts = _zeros(device)[1].index_add(0, part_of_each.long(), squares)
    scale = getattr(step.optimizer, "grad_scale", None)  # a fused optimizer unscales them itself
    if isinstance(scale, sys.modules["torch"].Tensor):
        parts /= scale.to(parts).square()
    return {
        "parts": parts.sqrt(),
        "grad_norm": parts.sum().sqrt(),
        "trained": trained,
        "unreduced": unreduced,
    }


@functools.lru_cache(maxsize=16)  # since copying to a GPU waits for it
def _spread(runs: tuple[tuple[float, int], ...], device: Any) -> Any:
    """Repeat each value so many times."""
    table = sys.modules["torch"].tensor(runs, dtype=sys.modules["torch"].float64, device="cpu").reshape(-1, 2)
    return table[:, 0].repeat_interleave(table[:, 1].long()).to(device)


@functools.lru_cache(maxsize=16)
def _zeros(device: Any) -> tuple[Any, Any]:
    """One, and one for each part."""
    zeros = sys.modules["torch"].zeros(PARTS, dtype=sys.modules["torch"].float64, device=device)
    return zeros[0], zeros


def _rate(group: dict[str, Any]) -> float:
    """A rate that lives on a GPU is not read. The update's size shows it."""
    rate = group.get("lr")
    return 0.0 if rate is None or getattr(rate, "is_cuda", False) else float(rate)


_recorder: _Recorder


def start(context: Context) -> None:
    global _recorder
    coarsest = precision.Precision()
    _recorder = _Recorder(context.folder, coarsest)
    os.register_at_fork(after_in_child=lambda: _recorder.__init__(context.folder, coarsest))  # type: ignore[misc]
    peaks.watch_start_up()
    crowding.watch()
    training_steps.install()
    training_steps.before_backward.append(guarded(context, _recorder.backward))
    training_steps.scaler_used.append(guarded(context, _recorder.scaler_used))
    training_steps.before_step.append(guarded(context, _recorder.before))
    training_steps.after_step.append(guarded(context, _recorder.after))
    clipping = guarded(context, _recorder.clipping)
    after_import(
        {"torch.nn.utils.clip_grad": lambda m: taps.tap(m, "_group_tensors_by_device_and_dtype", clipping)}
    )
    atexit.register(guarded(context, finish))  # a thread may train on after the script's body


def finish() -> None:
    _recorder.finish()
