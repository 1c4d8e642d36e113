"""The state of torch's generators, and whether a release draws the same numbers from it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import sys
import zlib
from typing import Any

_SIZES = (5, 70)  # short tensors have kernels of their own
_METHODS = ("uniform_", "normal_", "exponential_", "bernoulli_")


def generators() -> list[Any]:
    """The CPU's, and that of this rank's GPU once the job has used it."""
    torch = sys.modules["torch"]
    on_the_gpu = (
        [torch.cuda.default_generators[torch.cuda.current_device()]] if torch.cuda._initialized else []
    )
    return [torch.default_generator, *on_the_gpu]


def bytes_of(tensor: Any) -> Any:
    """A view of a contiguous CPU tensor's memory. `numpy()` would make its storage unresizable."""
    size = tensor.numel() * tensor.element_size()
    return memoryview((ctypes.c_char * size).from_address(tensor.data_ptr()) if size else bytearray()).cast(
        "B"
    )


def state_digest() -> int:
    digest = 0
    for state in (generator.get_state() for generator in generators()):
        digest = zlib.crc32(bytes_of(state), digest)
    return digest


@functools.lru_cache(None)
def sum_of_draws(*types: str) -> float:
    """Draw from each of the common kernels in those types, with a generator of our own."""
    torch, draws = sys.modules["torch"], []
    own = {"generator": torch.Generator().manual_seed(0)}
    for dtype, size, method in itertools.product(types, _SIZES, _METHODS):
        with contextlib.suppress(RuntimeError):  # old releases lack some for the coarse types
            empty = torch.empty(size, dtype=getattr(torch, dtype), device="cpu")
            draws.append(getattr(empty, method)(**own))
    even = torch.ones(max(_SIZES), dtype=torch.float32, device="cpu")
    draws += [torch.randperm(len(even), device="cpu", **own), torch.multinomial(even, min(_SIZES), **own)]
    draws.append(even.long().random_(len(even), **own))
    return float(sum(at * value for each in draws for at, value in enumerate(each.tolist(), 1)))
