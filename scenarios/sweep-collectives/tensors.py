"""Inputs that any rank can compute for any other, laid out in memory as asked, and their checks."""

import torch
from ranks import DEVICE

FILLER = 99
# Values of a wide type need all its bits, so that a detour through a narrower type shows.
SCALES = {torch.int32: 2**24 + 1, torch.int64: 2**53 + 1, torch.float64: 1 + 2**-30}


class Tensors:
    def __init__(self, dtype, layout):
        self.dtype, self.layout = getattr(torch, dtype), layout
        self._watched = []

    def shape(self, extra=None):
        """`extra` is for calls that let sizes differ. The rest get a prime, which splits unevenly."""
        if self.layout == "uneven":
            return (10007,) if extra is None else (2 + extra, 3)
        return {"empty": (0,), "column": (6,)}.get(self.layout, (4, 3))

    def values(self, rank, part=0, extra=None, largest=7, scaled=True):
        """Small whole numbers, so that the order of a reduction cannot matter."""
        generator = torch.Generator().manual_seed(1000 * rank + part)

        def draw(low, high):
            return torch.randint(low, high + 1, self.shape(extra), generator=generator)

        if self.dtype == torch.bool:
            return draw(0, 1).bool()
        values = draw(1, largest)
        if self.dtype != torch.uint8:
            values *= 2 * draw(0, 1) - 1
        if self.dtype.is_complex:
            values = values + 1j * draw(-largest, largest)
        return values.to(self.dtype) * (SCALES.get(self.dtype, 1) if scaled else 1)

    def input(self, values):
        """A tensor that the call may only read."""
        return self._place("an input", values, values, sent=True)

    def output(self, want, tolerance=0):
        """A tensor that the call must fill with `want`."""
        return self._place("the result", self._filled(want.shape), want, False, tolerance)

    def in_place(self, values, want, sent, tolerance=0):
        """A tensor that is both. A `want` of None leaves its contents open."""
        return self._place("the result", values, want, sent, tolerance)

    def _filled(self, shape):
        return torch.full(shape, 0 if self.dtype == torch.bool else FILLER, dtype=self.dtype)

    def _place(self, name, values, want, sent, tolerance=0):
        shape = tuple(values.shape)
        if self.layout == "transposed" or (self.layout == "mixed" and sent):
            outer, view = shape[::-1], lambda t: t.t()
        elif self.layout == "column":
            outer, view = (*shape, 3), lambda t: t[:, 1]
        elif self.layout == "offset":
            outer, view = (3, *shape), lambda t: t[1]
        else:
            outer, view = shape, lambda t: t
        memory = self._filled(outer).to(DEVICE)
        tensor = view(memory).copy_(values)
        self._watched.append((name, tensor, memory, view, want, tolerance))
        return tensor

    def problems(self):
        found = []
        for name, tensor, memory, view, want, tolerance in self._watched:
            got, around = _read(tensor), _read(memory)
            if want is not None and not _agree(got, want, tolerance):
                found.append(f"{name} is {_show(got)}, not {_show(want)}")
            view(around).copy_(self._filled(view(around).shape))
            if not torch.equal(around, self._filled(around.shape)):
                found.append("memory outside the view was overwritten")
        return list(dict.fromkeys(found))


def _read(tensor):
    if tensor.dtype == torch.bool:  # any byte but zero is true
        return tensor.view(torch.uint8).cpu() != 0
    return tensor.cpu().clone()


def _agree(got, want, tolerance):
    if got.shape != want.shape or not tolerance:
        return torch.equal(got, want)
    return torch.allclose(got.to(torch.complex128), want.to(torch.complex128), tolerance, tolerance)


def _show(tensor):
    return str(tensor.flatten()[:12].tolist()) + "..." * (tensor.numel() > 12)
