"""What jobs expect of NCCL and gloo refuses, made of the collectives that gloo has."""

from __future__ import annotations

import functools
from typing import Any

from ..release import torch_release

backends_named: set[str] = set()  # by the script


def supply(c10d: Any) -> None:
    if (1, 13) <= torch_release() < (2, 3):
        _supply_the_flat_ones(c10d)
    if hasattr(c10d.ReduceOp, "AVG"):
        _supply_scaled_sums(c10d)


def _put_in_place(c10d: Any, name: str, supplied: Any) -> None:
    """A script that asks for gloo itself must meet gloo's refusals."""
    original = getattr(c10d, name)

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (original if backends_named == {"gloo"} else supplied)(*args, **kwargs)

    setattr(c10d, name, either)


def _factor_of(op: Any) -> Any:
    """That of NCCL's PREMUL_SUM, or else None."""
    state = op.__getstate__() if type(op).__name__ == "ReduceOp" else None
    return state[1] if isinstance(state, tuple) else None


def _supply_scaled_sums(c10d: Any) -> None:
    """Each is scaled first, so that the work can be left running."""
    plain, reduce_all = c10d.ReduceOp.SUM, c10d.all_reduce

    def all_reduce(tensor: Any, op: Any = plain, group: Any = None, async_op: bool = False) -> Any:
        factor = 1 / c10d.get_world_size(group) if op == c10d.ReduceOp.AVG else _factor_of(op)
        if factor is not None and tensor.is_floating_point() and c10d.get_rank(group) >= 0:
            tensor.detach().mul_(factor)
            op = plain
        return reduce_all(tensor, op, group, async_op)

    def scaling(original: Any) -> Any:
        def reduce_scatter(output: Any, input: Any, op: Any = plain, *args: Any, **kwargs: Any) -> Any:
            factor = _factor_of(op)
            if factor is not None:
                input, op = input.detach() * factor, plain
            return original(output, input, op, *args, **kwargs)

        return reduce_scatter

    _put_in_place(c10d, "all_reduce", all_reduce)
    for name in {"reduce_scatter_tensor", "reduce_scatter_single"} & set(vars(c10d)):
        _put_in_place(c10d, name, scaling(getattr(c10d, name)))


def _supply_the_flat_ones(c10d: Any) -> None:
    """FSDP needs these two."""

    def all_gather_into_tensor(
        output_tensor: Any, input_tensor: Any, group: Any = None, async_op: bool = False
    ) -> Any:
        parts = output_tensor.detach().view(c10d.get_world_size(group), -1)
        return c10d.all_gather(list(parts), input_tensor.detach().reshape(-1), group, async_op)

    def reduce_scatter_tensor(
        output: Any, input: Any, op: Any = c10d.ReduceOp.SUM, group: Any = None, async_op: bool = False
    ) -> Any:
        whole = input.detach().reshape(c10d.get_world_size(group), -1).clone()
        work = c10d.all_reduce(whole, op, group, True)
        work.wait()
        output.detach().copy_(whole[c10d.get_rank(group)].view_as(output))
        return work if async_op else None

    for each in (all_gather_into_tensor, reduce_scatter_tensor):
        _put_in_place(c10d, each.__name__, each)
