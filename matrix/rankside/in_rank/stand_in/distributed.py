"""Groups, meshes and wrappers get gloo and the CPU."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from . import collectives
from .replacing import nothing, on_cpu, redirect


def _gloo(backend: Any) -> Any:
    collectives.backends_named.add(str(backend).lower())
    return "gloo" if backend is None or "nccl" in str(backend).lower() else backend


def _of_a_subgroup(backend: Any) -> Any:
    return _gloo(backend) if "nccl" in str(backend).lower() else backend


def _patch_groups(c10d: Any) -> None:
    of_nccl = {"device_id": nothing, "pg_options": nothing}
    redirect(c10d, "init_process_group", {"backend": 0}, backend=_gloo, **of_nccl)
    redirect(c10d, "new_group", {"backend": 2}, backend=_of_a_subgroup, **of_nccl)
    redirect(c10d, "barrier", {"device_ids": 2}, device_ids=nothing)
    collectives.supply(c10d)


def _patch_mesh(module: Any) -> None:
    redirect(getattr(module, "DeviceMesh", None), "__init__", {"device_type": 1}, device_type=on_cpu)


def _patch_pipelines(module: Any) -> None:
    redirect(module.PipelineStage, "__init__", {"device": 4}, device=on_cpu)


def _patch_fsdp(module: Any) -> None:
    original = module.FullyShardedDataParallel.__init__

    @functools.wraps(original)
    def on_the_cpu(*args: Any, **kwargs: Any) -> None:  # without a device, it asks CUDA for one
        original(*args, **{**kwargs, "device_id": sys.modules["torch"].device("cpu")})

    module.FullyShardedDataParallel.__init__ = on_the_cpu


PATCHES: dict[str, Callable[[Any], None]] = {
    "torch.distributed.distributed_c10d": _patch_groups,
    "torch.distributed.fsdp.fully_sharded_data_parallel": _patch_fsdp,
    "torch.distributed.pipelining.stage": _patch_pipelines,
    # It has moved twice.
    "torch.distributed.device_mesh": _patch_mesh,
    "torch.distributed._device_mesh": _patch_mesh,
    "torch.distributed._tensor.device_mesh": _patch_mesh,
}
