"""Measures of a job's tensors that change none of them, add no collective and do not wait for a GPU."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Iterator, Sequence

_ROW = 1024  # a long sum in float32 rounds otherwise in each release, so rows are added up in float64
_SAMPLED = 128  # elements of each tensor


@contextlib.contextmanager
def unnoticed() -> Iterator[Any]:
    """Yield torch, without autograd and without the job's own modes, such as a default device."""
    torch = sys.modules["torch"]
    with torch.no_grad(), torch._C.DisableTorchFunction():
        yield torch


def local(tensor: Any) -> Any:
    """Return this rank's part as a plain tensor, or None for a kind that cannot be read harmlessly."""
    torch = sys.modules["torch"]
    tensor = getattr(tensor, "_local_tensor", tensor)  # a DTensor's
    if tensor is None:
        return None
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        if type(tensor).__name__ == "AsyncCollectiveTensor":
            return tensor.detach().clone()  # it waits, as the job's own next use of it would
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return None
    if tensor.is_meta or not (tensor.is_floating_point() or tensor.is_complex()):
        return None
    if tensor.layout != torch.strided:
        tensor = tensor.to_sparse().coalesce().values()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def rounding_of(dtype: Any) -> float:
    """The largest relative error of storing a number in that type."""
    return float(sys.modules["torch"].finfo(dtype).eps / 2) if dtype.is_floating_point else 0.0


def squares(tensors: Sequence[Any], device: Any) -> tuple[Any, tuple[int, ...]]:
    """Return the sums of squares of the tensors' rows in float64, and how many rows each tensor has."""
    torch, norms, counts = sys.modules["torch"], [], []
    norm = torch.linalg.vector_norm
    for tensor in tensors:
        tensor = tensor.contiguous() if tensor.element_size() > 1 else tensor.float().contiguous()
        rows, rest = divmod(tensor.numel(), _ROW)
        dtype = torch.float32 if tensor.element_size() < 4 else None
        if rows:
            norms.append(norm(tensor.as_strided((rows, _ROW), (_ROW, 1)), dim=1, dtype=dtype))
        if rest:
            tail = tensor.as_strided((1, rest), (rest, 1), tensor.storage_offset() + rows * _ROW)
            norms.append(norm(tail, dim=1, dtype=dtype))
        counts.append(rows + bool(rest))
    return _joined(norms, device).square_(), tuple(counts)


def sample(tensors: Sequence[Any], device: Any) -> tuple[Any, tuple[int, ...]]:
    """Return a copy of some elements of each tensor, always the same, and how many each gave."""
    picks, counts = [], []
    for tensor in tensors:
        size = tensor.numel()
        stride = size // _SAMPLED | 1  # an odd one does not keep to one column
        counts.append((size + stride - 1) // stride)
        picks.append(tensor.contiguous().as_strided((counts[-1],), (stride,)))
    return _joined(picks, device), tuple(counts)


def _joined(pieces: list[Any], device: Any) -> Any:
    torch = sys.modules["torch"]
    if not pieces:
        return torch.zeros(0, dtype=torch.float64, device=device)
    return torch.cat([each if each.device == device else each.to(device) for each in pieces]).double()
