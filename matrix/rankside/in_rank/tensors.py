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
    with torch.no_grad(), torch._C.DisableTorchFunction(), _free_to_wait(torch.cuda):
        yield torch


@contextlib.contextmanager
def _free_to_wait(cuda: Any) -> Iterator[None]:
    """A job may have torch warn or raise at each wait for the GPU, and it means its own."""
    mode = cuda._initialized and hasattr(cuda, "get_sync_debug_mode") and cuda.get_sync_debug_mode()
    if mode:
        cuda.set_sync_debug_mode(0)
    try:
        yield
    finally:
        if mode:
            cuda.set_sync_debug_mode(mode)


def plain(tensor: Any) -> Any:
    """Return this rank's part as a plain tensor, or None for a kind that cannot be read harmlessly."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.nn.Parameter, torch.Tensor):
        tensor = getattr(tensor, "_local_tensor", tensor)  # a DTensor's
        if type(tensor).__name__ == "AsyncCollectiveTensor":
            return tensor.detach().clone()  # it waits, as the job's own next use of it would
        if tensor is None or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return None
    if tensor.is_meta:
        return None
    if tensor.layout is not torch.strided:
        tensor = tensor.to_sparse().coalesce().values()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.dtype.is_complex else tensor


def local(tensor: Any) -> Any:
    """The same, but None for whole numbers too."""
    tensor = plain(tensor)
    return tensor if tensor is not None and tensor.dtype.is_floating_point else None


def rounding_of(dtype: Any) -> float:
    """The largest relative error of storing a number in that type."""
    return float(sys.modules["torch"].finfo(dtype).eps / 2) if dtype.is_floating_point else 0.0


def squares(tensors: Sequence[Any], device: Any) -> tuple[Any, list[tuple[int, int]]]:
    """Return the sums of squares of the tensors' rows in float64, and runs of (tensor's place, rows)."""
    torch = sys.modules["torch"]
    norms, runs, short, runs_of_short = [], [], [], []
    for place, tensor in enumerate(tensors):
        rows, rest = divmod(tensor.numel(), _ROW)
        is_coarse = tensor.element_size() < 4
        if rows:
            tensor = tensor.contiguous()
            table = tensor.as_strided((rows, _ROW), (_ROW, 1))
            norms.append(torch.linalg.vector_norm(table, 2, 1, dtype=torch.float32 if is_coarse else None))
            runs.append((place, rows))
        if rest:
            tail = tensor.view(-1)[-rest:] if rows else tensor
            short.append(tail.float() if is_coarse else tail)
            runs_of_short.append((place, 1))
    if short:  # one call for them all, since most of the cost is Python's
        norms.append(_together(torch.stack, torch._foreach_norm(short), device))
    return joined(norms, device).square_(), runs + runs_of_short


class Sample:
    """Some elements of each tensor, always the same."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._picks, self.stands_for = [], []
        self._addresses = [each.is_contiguous() and each.data_ptr() for each in tensors]
        for tensor in tensors:
            size = tensor.numel()
            stride = size // _SAMPLED | 1  # an odd one does not keep to one column
            count = (size + stride - 1) // stride
            is_whole = stride == tensor.ndim == 1
            self._picks.append(tensor if is_whole else tensor.contiguous().as_strided((count,), (stride,)))
            self.stands_for.append((size / (count or 1), count))  # for how many elements, so many times

    def still_shows(self, tensors: Sequence[Any]) -> bool:
        return self._addresses == [each.data_ptr() for each in tensors]

    def read(self, device: Any) -> Any:
        return joined(self._picks, device)


def joined(pieces: Sequence[Any], device: Any) -> Any:
    """Copy them into one vector of float64."""
    torch = sys.modules["torch"]
    if not pieces:
        return torch.zeros(0, dtype=torch.float64, device=device)
    return _together(torch.cat, pieces, device).double()  # cat copies even a single piece


def _together(join: Any, pieces: Sequence[Any], device: Any) -> Any:
    try:
        return join(pieces).to(device)
    except RuntimeError:  # a model that lies on several devices
        return join([each.to(device) for each in pieces])
