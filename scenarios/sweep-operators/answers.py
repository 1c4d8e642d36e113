"""Whether a DTensor's answer differs from the plain one by more than rounding and ties can explain."""

import contextlib

import torch

TOLERANCE = 1e-4
NUDGE, MARGIN = 1e-6, 20  # a nudge is some ten roundings of float32
# Many find every way of breaking a tie. An answer that needs no excuse gets few, since each costs a call.
MANY_NUDGES, FEW_NUDGES = 12, 1


class Comparison:
    """Holds the parts of an answer to the plain ones. `results` computes those from plain tensors."""

    def __init__(self, actual, expected, results, inputs):
        self.actual, self.expected = ([part.detach().cpu() for part in each] for each in (actual, expected))
        pairs = zip(self.actual, self.expected)
        self.agrees = all(not _unlike(got, want) and _close(got, want).all() for got, want in pairs)
        nudged = _nudged_answers(results, inputs, FEW_NUDGES if self.agrees else MANY_NUDGES)
        self.bounds = [
            _bounds(want, [[answer[at] for answer in each] for each in nudged])
            for at, want in enumerate(self.expected)
        ]

    def first_wrong(self):
        """The number of the first part that is wrong, and how."""
        for at, got in enumerate(() if self.agrees else self.actual):
            how = _unlike(got, self.expected[at]) or _where(self._wrong(at, got), got, self.expected[at])
            if how:
                return at, how
        return None

    def first_unchecked(self):
        """The number of the first part in which a planted wrong answer goes unnoticed, and why."""
        filled = [at for at, want in enumerate(self.expected) if want.numel()]
        if not filled:
            return 0, "it is empty"
        for at in filled:
            want = self.expected[at]
            planted = _planted(want, *self.bounds[at])
            if all(self._wrong(at, each).any() for each in planted):
                continue
            if not want.isfinite().any():
                return at, "it has no finite number"
            if _close(planted[0], want).all():
                return at, "it is too near to zero"
            return at, "rounding or a tie can change it as much"
        return None

    def _wrong(self, at, got):
        numbers, (low, high) = _numbers(got), self.bounds[at]
        return ~(_close(got, self.expected[at]) | ((low <= numbers) & (numbers <= high)).all(-1))


def _where(wrong, got, want):
    if not wrong.any():
        return None
    place = wrong.nonzero()[0].tolist()
    count = f" at {place} ({int(wrong.sum())} of {wrong.numel()} differ)" if place else ""
    return f"is {got[tuple(place)].item():.6g}, not {want[tuple(place)].item():.6g}{count}"


def _unlike(got, want):
    if got.dtype != want.dtype:
        return f"has the type {got.dtype}, not {want.dtype}"
    if got.shape != want.shape:
        return f"has the shape {list(got.shape)}, not {list(want.shape)}"
    return None


def _close(got, want):
    return torch.isclose(got, want, TOLERANCE, TOLERANCE, equal_nan=True)


def _numbers(tensor):
    """With a last dimension for the real and the imaginary part, so that all types have an order."""
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor[..., None]).double()


def _planted(want, low, high):
    """A tenth too large, and too small. Zeros are the easiest to check, so they are a last resort."""
    if want.dtype == torch.bool:
        return [~want]
    exact = want.to(torch.complex128 if want.is_complex() else torch.float64)
    size = exact.abs().nan_to_num(0, 0)
    is_zero = size.max() <= (high - low).nan_to_num(0).max().clamp(max=TOLERANCE)  # but for rounding
    step = torch.ones_like(size) if is_zero else size / 10
    if not (want.is_floating_point() or want.is_complex()):
        step = step.ceil()
    return [(exact + step).to(want.dtype), (exact - step).to(want.dtype)]


def _bounds(want, nudged):
    """The least and the greatest right value of each element. Only a slope gets a margin, never a jump."""
    centre = _numbers(want)
    nudged = [each for each in nudged if all(part.shape == want.shape for part in each)]
    if not nudged:
        return centre, centre
    values = _numbers(torch.stack([torch.stack(each) for each in nudged]).detach().cpu())
    values = torch.where(values.isfinite(), values, centre)
    # One nudge and its double lie on the same side of any jump at the inputs, so they differ by the slope.
    play = MARGIN * (values[:, 2] - values[:, 0]).abs().median(0).values
    low, high = values.amin((0, 1)), values.amax((0, 1))
    # Nudges break a tie in several ways. If all jump alike, they have only spoilt an exact value, as a label.
    is_a_tie = high - low > play + TOLERANCE
    low = torch.where(is_a_tie, low.minimum(centre), centre)
    high = torch.where(is_a_tie, high.maximum(centre), centre)
    return low - play, high + play


def _nudged_answers(results, inputs, count):
    """For each nudge, the plain operator's answers with it, with its opposite and with its double."""
    generator = torch.Generator().manual_seed(0)

    def nudge(tensor):
        noise = torch.randn(tensor.shape, generator=generator).to(tensor)
        # Never so small that rounding undoes it, which would make a label look like a tie.
        return NUDGE * (noise + noise.sign() / 4) * (tensor.abs() + 0.1).nan_to_num(posinf=0)

    found = []
    for _ in range(count):
        steps = [(tensor, nudge(tensor) if tensor.is_floating_point() else None) for tensor in inputs]
        with contextlib.suppress(Exception):  # the nudge has left the operator's domain
            found.append(
                [
                    results(*(t.clone() if step is None else t.add(step, alpha=times) for t, step in steps))
                    for times in (1, -1, 2)
                ]
            )
    return found
