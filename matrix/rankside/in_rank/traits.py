"""What sets one call of a function apart from another: its options, and its tensors' types and placements."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import sys
from typing import Any, Iterable, Iterator

_MOST_MEMBERS, _DEPTH = 2_000, 4  # of an argument such as a state dict


def of(arguments: dict[str, Any], function: Any) -> dict[str, Any]:
    defaults = _defaults(function) if inspect.isfunction(function) else {}
    chosen = {name: _word(value) for name, value in arguments.items() if name in defaults}
    # A default of None leaves the choice to torch, which may choose the same.
    options = {
        f"{name}={word}" for name, word in chosen.items() if word and defaults[name] not in (word, None)
    }
    tensors = list(_tensors(arguments.values()))
    plain = [
        each for each in tensors if not hasattr(each, "placements") and str(each.layout) == "torch.strided"
    ]
    options |= {"non-contiguous" for each in plain if not each.is_contiguous()}
    options |= {"empty" for each in plain if not each.numel()}
    found = _of_tensors(tensors)
    if "group" in arguments and moves_data(arguments):
        found["backend"], is_a_subgroup = _backend_of(arguments["group"])
        options |= {"subgroup"} if is_a_subgroup else set()
    return {"options": sorted(options), **found}


def of_dtensors(arguments: Iterable[Any]) -> dict[str, Any]:
    return _of_tensors(_dtensors(arguments))


def of_an_operator(arguments: Iterable[Any]) -> dict[str, Any]:
    dtensors = _dtensors(arguments)
    holds = {
        "backward": getattr(sys.modules["torch._C"], "_current_graph_task_id", lambda: -1)() != -1,
        "empty-list": any(type(each) is list and not each for each in arguments),
        "requires-grad": any(each.requires_grad for each in dtensors),
        "uneven": any(map(_is_uneven, dtensors)),
    }
    return {"options": [name for name in holds if holds[name]], **_of_tensors(dtensors)}


def moves_data(arguments: dict[str, Any]) -> bool:
    return any(True for _ in _tensors(arguments.values())) or any("obj" in name for name in arguments)


@functools.lru_cache(None)
def _defaults(function: Any) -> dict[str, str | None]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: _word(each.default) for each in parameters if each.default is not each.empty}


def _word(value: Any) -> str | None:
    """Name a choice among a few. Other values, such as sizes, differ between any two programs."""
    if isinstance(value, bool) or type(value).__name__ == "dtype":
        return str(value).replace("torch.", "")
    if type(value).__name__ == "ReduceOp":
        value = value.op
    return str(value.name) if isinstance(value, enum.Enum) or hasattr(type(value), "__members__") else None


def _tensors(values: Iterable[Any], depth: int = _DEPTH) -> Iterator[Any]:
    tensor = sys.modules["torch"].Tensor
    for value in values:
        if isinstance(value, tensor):
            yield value
        elif depth and isinstance(value, (list, tuple, dict)):
            members = value.values() if isinstance(value, dict) else value
            yield from _tensors(itertools.islice(members, _MOST_MEMBERS), depth - 1)


def _dtensors(values: Iterable[Any]) -> list[Any]:
    return [each for each in _tensors(values) if hasattr(each, "placements")]


def _is_uneven(dtensor: Any) -> bool:
    parts: dict[int, int] = {}
    for axis, placement in enumerate(dtensor.placements):
        if "shard" in type(placement).__name__.lower():
            parts[placement.dim] = parts.get(placement.dim, 1) * dtensor.device_mesh.size(axis)
    sizes = dtensor.shape
    # To ask about a symbolic size would add a guard to the compiled graph.
    return any(type(sizes[dim]) is not int or sizes[dim] % count for dim, count in parts.items())


def _of_tensors(tensors: list[Any]) -> dict[str, Any]:
    placements = [placement for each in tensors for placement in getattr(each, "placements", ())]
    kinds = ("shard", "partial", "replicate")
    return {
        "dtypes": sorted({str(each.dtype).replace("torch.", "") for each in tensors}),
        "placements": [kind for kind in kinds if any(kind in type(p).__name__.lower() for p in placements)],
    }


def _backend_of(group: Any) -> tuple[str | None, bool]:
    """Return a group's backend, and whether the group is other than the default one."""
    c10d = sys.modules["torch.distributed.distributed_c10d"]
    group = c10d.GroupMember.WORLD if group is None else group
    entry = c10d._pg_map.get(group) if isinstance(group, c10d.ProcessGroup) else None
    return (str(entry[0]), group is not c10d.GroupMember.WORLD) if entry else (None, False)
