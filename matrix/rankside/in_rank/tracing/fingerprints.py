"""Find the tensors and numbers among a call's arguments, and take their fingerprints."""

from __future__ import annotations

import contextlib
import functools
import math
import random
import sys
import zlib
from typing import Any, Callable, Iterator

from ...trace_records import CHOICE, NUMBER, UNREADABLE, Value
from .. import randomness, tensors

_SKETCH, _CHUNK = 8, 1 << 18
_MOST_CHUNKS = 256  # of a larger tensor, such as a mapped dataset, evenly spread ones are read
_DEPTH, _LONGEST = 4, 2048  # of the containers that are looked into


@contextlib.contextmanager
def unseen() -> Iterator[Any]:
    """Yield torch as `unnoticed` does, and without the job's dispatch modes, which may count calls."""
    with tensors.unnoticed() as torch:
        if not torch._C._len_torch_dispatch_stack():
            yield torch
            return
        with torch.utils._python_dispatch._disable_current_modes():
            yield torch


def parts_of(given: Any, label: str, depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """Yield what is in nested containers, each with a label that holds none of the job's own texts."""
    if isinstance(given, slice):
        given = given.start, given.stop, given.step
    if not isinstance(given, (list, tuple, dict)):
        yield label, given
    elif depth and len(given) <= _LONGEST:
        for at, each in enumerate(dict.values(given) if isinstance(given, dict) else given):
            yield from parts_of(each, f"{label}.{at}", depth - 1)


def replaced(given: Any, label: str, replace: Callable[[str, Any], Any]) -> Any:
    """Copy nested lists and tuples, with each part passed through `replace` under its label."""
    if type(given) in (list, tuple):
        return type(given)(replaced(each, f"{label}.{at}", replace) for at, each in enumerate(given))
    return replace(label, given)


def is_a_tensor(candidate: Any) -> bool:
    return issubclass(type(candidate), sys.modules["torch"].Tensor)


def tensors_in(given: Any, label: str) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in parts_of(given, label) if is_a_tensor(each)]


def storage_of(tensor: Any) -> Any:
    """Return that of this rank's part, or None if it has none."""
    for wrapped in ("_local_tensor", "elem"):  # a DTensor's, and that of a collective's result
        tensor = getattr(tensor, wrapped, tensor)
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):
        return None


def of(label: str, part: Any) -> Value | None:
    """Return None for something that is no tensor, number or choice."""
    if is_a_tensor(part):
        return of_a_tensor(label, part)
    if isinstance(part, (int, float)):
        finite = float(part) if abs(part) < 1e150 else 0.0
        sums = [finite, abs(finite), finite**2]
        return Value(label, NUMBER, "", 0.0, 1, hash(finite), [finite], sums, int(not math.isfinite(part)))
    if isinstance(part, (str, sys.modules["torch"].dtype)):
        return _of_bytes(label, str(part).encode(errors="replace"))
    return None


def of_a_state(label: str, state: Any) -> Value:
    return _of_bytes(label, randomness.bytes_of(state))


def _of_bytes(label: str, content: Any) -> Value:
    return Value(label, CHOICE, "", 0.0, 0, zlib.crc32(content), [], [0.0] * 3, 0)


def of_a_tensor(label: str, tensor: Any) -> Value:
    form = f"{str(tensor.dtype).rpartition('.')[2]}{list(tensor.shape) if not tensor.is_nested else ''}"
    placements = " ".join(map(str, getattr(tensor, "placements", ())))
    about = label, form, placements, tensors.rounding_of(tensor.dtype)
    flat = _elements(tensor)
    if flat is None:
        return Value(*about, 0 if tensor.is_meta else UNREADABLE, 0, [], [0.0] * 3, 0)
    torch = sys.modules["torch"]
    sums = torch.zeros(_SKETCH + 3, dtype=torch.float64, device=flat.device)
    counts, signs, size = sums.new_zeros(2, dtype=torch.int64), _signs(flat.device), 0
    starts = range(0, flat.numel(), _CHUNK)
    for number, start in enumerate(starts[:: len(starts) // _MOST_CHUNKS + 1]):
        raw = flat[start : start + _CHUNK].double()
        chunk, size = raw.nan_to_num(0.0, 0.0, 0.0).add_(0.0), size + len(raw)  # which also unsigns -0.0
        counts += torch.stack([chunk.view(torch.int64).sum(), (chunk != raw).sum()])
        signed = torch.constant_pad_nd(chunk * signs[: len(chunk)], (0, -len(chunk) % _SKETCH))
        sums[:_SKETCH] += signed.view(-1, _SKETCH).sum(0) * signs[number]
        sums[_SKETCH:] += torch.stack([chunk.sum(), chunk.abs().sum(), chunk.dot(chunk)])
    (checksum, not_finite), numbers = counts.tolist(), sums.nan_to_num().tolist()
    return Value(*about, size, checksum, numbers[:_SKETCH], numbers[_SKETCH:], not_finite)


def _elements(tensor: Any) -> Any:
    try:
        plain = None if tensor.is_nested else tensors.plain(tensor)
        if plain is None or plain.is_quantized:
            return None
        last = sum((size - 1) * stride for size, stride in zip(plain.shape, plain.stride()))
        needed = (plain.storage_offset() + last + 1) * plain.element_size() if plain.numel() else 0
        is_too_large = plain.numel() > _MOST_CHUNKS * _CHUNK and not plain.is_contiguous()
        if plain.untyped_storage().nbytes() < needed or is_too_large:  # FSDP frees what it is not using
            return None
        return plain.detach().reshape(-1)
    except (RuntimeError, NotImplementedError):  # inside vmap, a tensor has no storage
        return None


def signs_like(tensor: Any) -> Any:
    """Make a gradient for it that is the same in every release, and exact in every type."""
    pattern = _signs(tensor.device)[:4093].to(tensor.dtype)  # a prime, so that no two rows are alike
    return pattern.repeat(tensor.numel() // len(pattern) + 1)[: tensor.numel()].view(tensor.shape)


@functools.lru_cache(None)
def _signs(device: Any) -> Any:
    """From Python's generator, since torch's may be what has changed."""
    torch, bits = sys.modules["torch"], f"{random.Random(0).getrandbits(_CHUNK):0{_CHUNK}b}"
    with torch.inference_mode(False):
        digits = torch.frombuffer(bytearray(bits.encode()), dtype=torch.uint8)
        return ((digits.double() - ord("0")) * 2 - 1).to(device)
