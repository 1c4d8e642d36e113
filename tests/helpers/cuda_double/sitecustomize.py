"""Makes a CPU build of torch answer like a CUDA one, so that our side of a GPU cell can be tested.

It shows nothing about CUDA or NCCL. Tests put it on the PYTHONPATH of a backend that they name `double`.
"""

import os
import time

import torch
import torch.distributed as dist

SHM_ERROR = """\
NCCL error in: /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:3356, unhandled system error \
(run with NCCL_DEBUG=INFO for details), NCCL version 2.26.2
ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.
Last error:
Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)"""


class OnTheCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        args = ["cpu" if isinstance(each, str) and each == "cuda" else each for each in args]
        kwargs = {name: "cpu" if name == "device" else value for name, value in (kwargs or {}).items()}
        return function(*args, **kwargs)


def set_device(index):
    if index >= len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
        raise RuntimeError("CUDA error: invalid device ordinal")
    torch.cuda._initialized = True
    OnTheCpu().__enter__()


def all_reduce(tensor, real=dist.all_reduce):
    time.sleep(float(os.environ.pop("DOUBLE_FIRST_CALL", 0)))
    if os.environ.get("DOUBLE_SMALL_SHM") and dist.get_world_size() > 1:
        raise dist.DistBackendError(SHM_ERROR)
    return real(tensor)


torch.version.cuda = "0.0"
torch.cuda.init = lambda: None
torch.cuda.set_device = set_device
torch.cuda.get_device_name = lambda index: "a double"
torch.cuda.get_sync_debug_mode = lambda: 0
torch.cuda.is_current_stream_capturing = lambda: False
dist.all_reduce = all_reduce
if os.environ.get("DOUBLE_POSES_AS_NCCL"):
    dist.is_nccl_available = lambda: True
    torch.cuda.nccl.version = lambda: (2, 26, 2)
    dist.init_process_group = lambda backend, real=dist.init_process_group: real("gloo")
if os.environ.get("DOUBLE_ALLOCATOR"):  # whose peak the script sets, and torch's own functions reset
    torch.cuda.peak_of_the_double = 0
    torch.cuda.device_count = lambda: 1
    torch.cuda.max_memory_allocated = lambda device: torch.cuda.peak_of_the_double
    torch._C._cuda_resetPeakMemoryStats = lambda device: setattr(torch.cuda, "peak_of_the_double", 0)
