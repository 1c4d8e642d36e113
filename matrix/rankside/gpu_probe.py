"""A one-rank script that uses the GPU and the backend for real, and prints what it found."""

from __future__ import annotations

import ctypes
import json
import os
import re

MARKER = "MATRIX-GPU-PROBE "


def _loaded_nccl() -> str | None:
    """The library in this process, which may differ from the one that torch was built against."""
    import torch

    with open("/proc/self/maps") as maps:
        paths = re.findall(r"/\S*/lib[nr]ccl\.so\S*", maps.read())
    if paths:
        code = ctypes.c_int()
        ctypes.CDLL(paths[0]).ncclGetVersion(ctypes.byref(code))
        major, rest = divmod(code.value, 10000 if code.value >= 20000 else 1000)
        return f"{major}.{rest // 100}.{rest % 100}"
    version = torch.cuda.nccl.version()
    return ".".join(map(str, version)) if isinstance(version, tuple) else str(version)


def _driver() -> str | None:
    try:
        with open("/proc/driver/nvidia/version") as file:
            found = re.search(r"\s(\d+\.\d+[.\d]*)\s", file.readline())
    except OSError:
        return None
    return found.group(1) if found else None


def main() -> None:
    import torch
    import torch.distributed as dist

    torch.cuda.init()  # says why: no CUDA in the build, no driver, a driver too old
    torch.cuda.set_device(0)
    # A release too old for the card has no kernel for it, and fails only here.
    values = torch.ones(4, 4, device="cuda")
    values = (values @ values) + 1
    backend = os.environ["MATRIX_BACKEND"]
    dist.init_process_group(backend)
    dist.all_reduce(values)
    if values.sum().item() != 80:
        raise RuntimeError("a sum on the GPU came out wrong")
    found = {
        "gpu": torch.cuda.get_device_name(0),
        "driver": _driver(),
        "nccl": _loaded_nccl() if backend == "nccl" else None,
    }
    dist.destroy_process_group()
    print(MARKER + json.dumps(found))


if __name__ == "__main__":
    main()
