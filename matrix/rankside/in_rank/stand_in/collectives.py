"""What jobs expect of NCCL and gloo refuses, made of the collectives that gloo has."""

from __future__ import annotations

import functools
from typing import Any

from ..release import torch_release


def supply(c10d: Any) -> None:
    if hasattr(c10d.ReduceOp, "AVG"):
        _supply_the_average(c10d)
    if (1, 13) <= torch_release() < (2, 3):
        _supply_the_flat_ones(c10d)


def _supply_the_average(c10d: Any) -> None:
    original = c10d.all_reduce

    @functools.wraps(original)
    def all_reduce(
        tensor: Any, op: Any = c10d.ReduceOp.SUM, group: Any = None, async_op: bool = False
    ) -> Any:
        if op == c10d.ReduceOp.AVG and tensor.is_floating_point() and c10d.get_world_size(group) > 0:
            tensor.detach().div_(c10d.get_world_size(group))  # first, so that the work can be left running
            op = c10d.ReduceOp.SUM
        return original(tensor, op, group, async_op)

    c10d.all_reduce = all_reduce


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

    c10d.all_gather_into_tensor, c10d.reduce_scatter_tensor = all_gather_into_tensor, reduce_scatter_tensor
