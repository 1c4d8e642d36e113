"""The patch `cpu-for-cuda`: a script that was written for CUDA and NCCL gets the CPU and gloo.

Requests are redirected for every caller, since torch passes on the device that the script gave it. Questions,
such as how many GPUs there are, get a pretended answer only outside torch, which would act on it.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import time
from typing import Any, Callable

from .imports import after_import

_FACTORIES = """
    arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones
    ones_like rand rand_like randint randint_like randn randn_like randperm scalar_tensor sparse_coo_tensor
    sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like
""".split()
_MEASURES = "memory_allocated memory_reserved max_memory_allocated max_memory_reserved".split()
_CHORES = "synchronize empty_cache reset_peak_memory_stats reset_max_memory_allocated init".split()


def install(gpus: int) -> None:
    meshes = ("device_mesh", "_device_mesh", "_tensor.device_mesh")  # it has moved twice
    after_import(
        {
            "torch": functools.partial(_patch_torch, gpus=gpus),
            "torch.distributed.distributed_c10d": _patch_groups,
            "torch.distributed.fsdp.fully_sharded_data_parallel": _patch_fsdp,
            "torch.distributed.pipelining.stage": _patch_pipelines,
            **{f"torch.distributed.{name}": _patch_mesh for name in meshes},
        }
    )


def _on_cpu(device: Any) -> Any:
    """Turn a GPU into the CPU. A bare number means that GPU."""
    if type(device) is int or (isinstance(device, str) and device.startswith("cuda")):
        return "cpu"
    torch = sys.modules["torch"]
    return torch.device("cpu") if isinstance(device, torch.device) and device.type == "cuda" else device


def _gloo(backend: Any) -> Any:
    return "gloo" if backend is None or "nccl" in str(backend).lower() else backend


def _nothing(*_: Any, **__: Any) -> None:
    return None


def _redirect(owner: Any, name: str, positions: dict[str, int], **changes: Callable[[Any], Any]) -> None:
    """Pass each of those arguments through its change, whether it comes by name or at that position."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def redirected(*given: Any, **named: Any) -> Any:
        args = list(given)
        for key, change in changes.items():
            if key in named:
                named[key] = change(named[key])
            elif key in positions and positions[key] < len(args):
                args[positions[key]] = change(args[positions[key]])
        return original(*args, **named)

    setattr(owner, name, redirected)


def _pretend(owner: Any, name: str, answer: Callable[..., Any]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def pretending(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_torch = caller.partition(".")[0] == "torch" and not caller.startswith("torch.testing")
        return (original if is_torch else answer)(*args, **kwargs)

    setattr(owner, name, pretending)


def _patch_torch(torch: Any, gpus: int) -> None:
    with contextlib.suppress(ImportError):  # before torch 2.0
        default_device = importlib.import_module("torch.utils._device")
        default_device._device_constructors()  # it must remember the real ones, for `with torch.device(...)`
        _redirect(default_device.DeviceContext, "__init__", {"device": 1}, device=_on_cpu)
    for name in _FACTORIES:
        _redirect(torch, name, {}, device=_on_cpu, pin_memory=lambda _: False)
        with contextlib.suppress(AttributeError):  # TorchScript knows its built-ins by identity
            torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")
    for name in ("new_empty", "new_full", "new_ones", "new_tensor", "new_zeros"):
        _redirect(torch.Tensor, name, {}, device=_on_cpu)
    for kind in (torch.Tensor, torch.nn.Module):
        _redirect(kind, "to", {"device": 1}, device=_on_cpu)
    torch.Tensor.cuda = torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor
    _redirect(torch, "load", {"map_location": 1}, map_location=_on_cpu)
    _redirect(getattr(torch, "autocast", None), "__init__", {"device_type": 1}, device_type=_on_cpu)
    ddp = torch.nn.parallel.DistributedDataParallel
    _redirect(
        ddp, "__init__", {"device_ids": 2, "output_device": 3}, device_ids=_nothing, output_device=_nothing
    )
    torch.Generator = _generator_class(torch.Generator)
    _pretend_to_have_gpus(torch, gpus)


def _generator_class(real: Any) -> type:
    """Make a stand-in for torch.Generator, which is native, so that its constructor cannot be replaced."""

    class MakesRealOnes(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_on_cpu(device))

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return MakesRealOnes("Generator", (), {})


def _pretend_to_have_gpus(torch: Any, count: int) -> None:
    current = [0]

    def set_device(device: Any) -> None:
        current[0] = device if isinstance(device, int) else torch.device(device).index or 0

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "device_count": lambda: count,
        "set_device": set_device,
        "set_device_index": set_device,
        "current_device": lambda: current[0],
        "current_device_index": lambda: current[0],
        "current_accelerator": lambda *_, **__: torch.device("cuda"),
        "get_device_name": lambda *_, **__: "the CPU, standing in",
        "get_device_capability": lambda *_, **__: (8, 0),
        "current_stream": _Marker,
        "default_stream": _Marker,
        "stream": _Marker,
        **dict.fromkeys(_MEASURES, lambda *_, **__: 0),
        **dict.fromkeys(_CHORES, _nothing),
    }
    for name, answer in answers.items():
        _pretend(torch.cuda, name, answer)
        _pretend(getattr(torch, "accelerator", None), name, answer)
    _pretend(torch.distributed, "is_nccl_available", lambda: True)
    # torch looks at these classes, so they must stay what they are. Only making one is pretended.
    for kind in (torch.cuda.Stream, torch.cuda.Event, torch.cuda.device):
        kind.__new__ = lambda _, *args, **kwargs: _Marker()


class _Marker(contextlib.nullcontext):  # type: ignore[type-arg]
    """A stream, an event, or the choice of one. The CPU has finished each call when it returns."""

    synchronize = wait = wait_stream = wait_event = _nothing

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__(self)
        self.record()

    def record(self, *_: Any) -> None:
        self._at = time.monotonic()

    def record_event(self, *_: Any) -> _Marker:
        return _Marker()

    def query(self) -> bool:
        return True

    def elapsed_time(self, later: _Marker) -> float:
        return (later._at - self._at) * 1000


def _patch_groups(c10d: Any) -> None:
    of_nccl = {"device_id": _nothing, "pg_options": _nothing}
    _redirect(c10d, "init_process_group", {"backend": 0}, backend=_gloo, **of_nccl)
    _redirect(c10d, "new_group", {"backend": 2}, backend=lambda name: name and _gloo(name), **of_nccl)
    _redirect(c10d, "barrier", {"device_ids": 2}, device_ids=_nothing)


def _patch_mesh(module: Any) -> None:
    _redirect(getattr(module, "DeviceMesh", None), "__init__", {"device_type": 1}, device_type=_on_cpu)


def _patch_pipelines(module: Any) -> None:
    _redirect(module.PipelineStage, "__init__", {"device": 4}, device=_on_cpu)


def _patch_fsdp(module: Any) -> None:
    original = module.FullyShardedDataParallel.__init__

    @functools.wraps(original)
    def on_the_cpu(*args: Any, **kwargs: Any) -> None:  # without a device, it asks CUDA for one
        original(*args, **{**kwargs, "device_id": sys.modules["torch"].device("cpu")})

    module.FullyShardedDataParallel.__init__ = on_the_cpu
