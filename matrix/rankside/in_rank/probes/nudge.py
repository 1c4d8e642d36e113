"""The patches `nudge` and `reseed`, which show how far the job moves by rounding, or by chance.

Either acts just before the step that it is given, and again after it, since a checkpoint may undo the first.
"""

from __future__ import annotations

from typing import Any, Iterable

from .. import precision, randomness, taps, tensors, training_steps
from ..imports import after_import
from . import Context, guarded


class _Disturbance:
    def __init__(self, step: int, size: float, number: int) -> None:
        self._step, self._size, self._number = step, size, number

    def parameters_added(self, optimizer: Any, *_: Any, **__: Any) -> None:
        if self._step == 1:
            self._disturb(optimizer.param_groups[-1]["params"], 0)

    def stepped(self, step: training_steps.Step) -> None:
        if self._step - 1 <= step.number <= self._step:
            self._disturb(step.parameters, step.number)

    def backward(self, backward: training_steps.Backward) -> None:
        if backward.step and self._step - 1 <= backward.step <= self._step:
            self._disturb(precision.leaves_of(backward.outputs), backward.step)

    def _disturb(self, parameters: Iterable[Any], moment: int) -> None:
        if not self._size:
            for generator in randomness.generators():  # ranks that shared a seed still do
                generator.manual_seed((generator.initial_seed() + self._number + 1) % (1 << 63))
            return
        # Two in a row are opposite, so that one of them tips whatever rounding could tip, such as a ReLU.
        pattern, size = self._number // 2, -self._size if self._number % 2 else self._size
        with tensors.unnoticed() as torch:
            for at, weight in enumerate(map(tensors.local, parameters)):
                if weight is not None:  # the same on every rank, so that replicas stay equal
                    own = torch.Generator().manual_seed(hash((pattern, moment, at)) % (1 << 63))
                    shares = torch.empty(weight.shape, dtype=torch.float32, device="cpu")
                    shares.uniform_(-1, 1, generator=own).mul_(size)
                    weight.data.add_(weight.data * shares.to(weight.device))


def start(context: Context) -> None:
    disturbance = _Disturbance(**context.settings)
    added = guarded(context, disturbance.parameters_added)
    training_steps.install()
    training_steps.after_step.append(guarded(context, disturbance.stepped))
    training_steps.before_backward.append(guarded(context, disturbance.backward))
    after_import({"torch.optim.optimizer": lambda m: taps.after(m.Optimizer, "add_param_group", added)})
