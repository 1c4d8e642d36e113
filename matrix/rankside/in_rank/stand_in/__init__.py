"""The patch `cpu-for-cuda`: a script that was written for CUDA and NCCL gets the CPU and gloo.

Requests are redirected for every caller, since torch passes on the device that the script gave it. Questions,
such as how many GPUs there are, get a pretended answer only outside torch, which would act on it.
"""

from __future__ import annotations

from typing import Any

from ..imports import after_import
from . import distributed, gpus, tensors


def install(gpu_count: int) -> None:
    def patch_torch(torch: Any) -> None:
        tensors.keep_on_the_cpu(torch)
        gpus.pretend_to_have(torch, gpu_count)

    after_import({"torch": patch_torch, **distributed.PATCHES})
