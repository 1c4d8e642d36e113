"""The state of torch's generators, and whether a release draws the same numbers from it."""

from __future__ import annotations

import ctypes
import functools
import sys
import zlib
from typing import Any

_DRAWN = 64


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
def sum_of_draws() -> float:
    """Draw from each of the common kernels, with a generator of our own."""
    torch = sys.modules["torch"]
    own = {"generator": torch.Generator().manual_seed(0)}
    ones = functools.partial(torch.ones, _DRAWN, dtype=torch.float32, device="cpu")
    draws = [
        *(getattr(ones(), name)(**own) for name in ("uniform_", "normal_", "exponential_")),
        ones().bernoulli_(0.5, **own),
        ones().random_(_DRAWN, **own),
        torch.randperm(_DRAWN, device="cpu", **own),
        torch.multinomial(ones(), _DRAWN // 2, **own),
    ]
    return float(sum(at * value for each in draws for at, value in enumerate(each.tolist())))
