"""Whatever is asked for on a GPU is made on the CPU."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

from .replacing import nothing, on_cpu, redirect

_FACTORIES = """
    arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones
    ones_like rand rand_like randint randint_like randn randn_like randperm scalar_tensor sparse_coo_tensor
    sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like
""".split()


def keep_on_the_cpu(torch: Any) -> None:
    with contextlib.suppress(ImportError):  # before torch 2.0
        default_device = importlib.import_module("torch.utils._device")
        default_device._device_constructors()  # it must remember the real ones, for `with torch.device(...)`
        redirect(default_device.DeviceContext, "__init__", {"device": 1}, device=on_cpu)
    for name in _FACTORIES:
        redirect(torch, name, {}, device=on_cpu, pin_memory=lambda _: False)
        with contextlib.suppress(AttributeError):  # TorchScript knows its built-ins by identity
            torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")
    for name in ("new_empty", "new_full", "new_ones", "new_tensor", "new_zeros"):
        redirect(torch.Tensor, name, {}, device=on_cpu)
    for kind in (torch.Tensor, torch.nn.Module):
        redirect(kind, "to", {"device": 1}, device=on_cpu)
    torch.Tensor.cuda = torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor
    torch.Tensor.record_stream = nothing
    redirect(torch, "load", {"map_location": 1}, map_location=on_cpu)
    redirect(getattr(torch, "autocast", None), "__init__", {"device_type": 1}, device_type=on_cpu)
    # One for CUDA would turn itself off, and a float16 job would then train without scaling.
    redirect(
        getattr(getattr(torch, "amp", None), "GradScaler", None), "__init__", {"device": 1}, device=on_cpu
    )
    ddp = torch.nn.parallel.DistributedDataParallel
    redirect(
        ddp, "__init__", {"device_ids": 2, "output_device": 3}, device_ids=nothing, output_device=nothing
    )
    _zero_what_is_left_empty(torch)
    torch.Generator = _generator_class(torch.Generator)


def _zero_what_is_left_empty(torch: Any) -> None:
    """A GPU's fresh memory is zero and the CPU's is litter. Jobs that miss a layer's init rely on that."""
    original = getattr(torch.nn.Module, "to_empty", None)
    if original is None:
        return

    @functools.wraps(original)
    def to_empty(module: Any, *, device: Any, **keys: Any) -> Any:
        result = original(module, device=device, **keys)
        recurse = keys.get("recurse", True)
        with torch.no_grad():
            for tensor in (*module.parameters(recurse), *module.buffers(recurse)):
                tensor.zero_()
        return result

    torch.nn.Module.to_empty = to_empty


def _generator_class(real: Any) -> type:
    """Make a stand-in for torch.Generator, which is native, so that its constructor cannot be replaced."""

    class MakesRealOnes(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return real(on_cpu(device))

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return MakesRealOnes("Generator", (), {})
