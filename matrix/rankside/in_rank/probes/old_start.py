"""The patch `old-start`: give one side the random numbers of the other.

One run saves its generators' state and its tensors after each initialiser, as an optimizer gets its
parameters, and after each step. The other takes them over at the same points. It takes only tensors that
are other draws from the same distribution, so a changed initialisation still shows.
"""

from __future__ import annotations

import collections
import functools
import itertools
import os
import sys
import zlib
from typing import Any

from .. import randomness, taps, tensors, training_steps
from ..imports import after_import
from ..release import own_rank
from . import Context, guarded

FOLDER_VARIABLE = "MATRIX_OLD_START"
DREW_OTHERS = "drew-others"  # a file: the sides drew other numbers for something else than weights
_LAST_STEP = 1000
_MOST_COMPARED = 1 << 20
_DEVIATIONS = 6  # chance goes beyond that once in a billion
_SAME_DRAWS, _FEWEST_TO_CORRELATE = 0.99, 12


class _Exchange:
    def __init__(self, context: Context) -> None:
        self._gives, self._claims = context.settings["gives"], context.folder
        self._folders: dict[int, str] = {}  # by process, for a forked child is another
        self._met: collections.Counter[object] = collections.Counter()

    def initialising(self, name: str, *_: Any, **__: Any) -> None:
        self._meet(f"before {name}", [])

    def initialised(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._meet(name, [kwargs["tensor"] if "tensor" in kwargs else args[0]], explains_a_gap=True)

    def parameters_added(self, optimizer: Any, *_: Any, **__: Any) -> None:
        self._meet("optimizer", optimizer.param_groups[-1]["params"])

    def stepped(self, step: training_steps.Step) -> None:
        if step.number <= _LAST_STEP:
            self._meet("step", [], explains_a_gap=True)  # the rows of the training show it

    def _meet(self, point: str, held: list[Any], explains_a_gap: bool = False) -> None:
        with tensors.unnoticed():
            weights = [each for each in map(tensors.local, held) if each is not None]
            # A release may make more calls, so a point is known by its tensors and not by its place alone.
            key = (
                point,
                *((tuple(each.shape), str(each.dtype)) for each in weights),
            )
            self._met[key] += 1
            path = os.path.join(self._folder(), f"{zlib.crc32(repr(key).encode())}-{self._met[key]}")
            if self._gives:
                _save(path, weights)
            elif os.path.exists(path) and not _take_over(path, weights) and not explains_a_gap:
                open(os.path.join(self._claims, DREW_OTHERS), "w").close()

    def _folder(self) -> str:
        """One for each process: by its rank, and by how many of that rank came before it."""
        if os.getpid() not in self._folders:
            process = sys.modules.get("multiprocessing.process")
            own = f"{own_rank()}-{process.current_process().name if process else 'MainProcess'}"
            name = next(f"{own}-{n}" for n in itertools.count() if _claim(self._claims, f"{own}-{n}"))
            self._folders[os.getpid()] = os.path.join(os.environ[FOLDER_VARIABLE], name)
            os.makedirs(self._folders[os.getpid()], exist_ok=True)
        return self._folders[os.getpid()]


def _claim(folder: str, name: str) -> bool:
    try:
        os.mkdir(os.path.join(folder, name))
    except FileExistsError:
        return False
    return True


def _save(path: str, weights: list[Any]) -> None:
    with open(path, "wb") as file:
        for each in [*weights, *(generator.get_state() for generator in randomness.generators())]:
            each = each.cpu().contiguous()
            file.write(randomness.bytes_of(each))


def _take_over(path: str, weights: list[Any]) -> bool:
    """Return whether the generators were in the other side's state already."""
    torch, were_alike = sys.modules["torch"], True
    with open(path, "rb") as file:
        for own in weights:
            theirs = torch.empty(own.shape, dtype=own.dtype, device="cpu")
            file.readinto(randomness.bytes_of(theirs))
            if are_other_draws(own, theirs):
                own.data.copy_(theirs)
        for generator in randomness.generators():
            state = generator.get_state()
            if file.readinto(randomness.bytes_of(state)) == state.numel():
                were_alike &= state.equal(generator.get_state())
                generator.set_state(state)
    return were_alike


def are_other_draws(own: Any, theirs: Any) -> bool:
    """Whether two tensors could come from one distribution, and are not the same numbers changed."""
    one, other = (each.reshape(-1)[:_MOST_COMPARED].cpu().double() for each in (own, theirs))
    differ = one != other
    count = int(differ.sum())
    if count < 2:
        return count == one.numel() == 1 and bool(one != one.round())  # a constant is no draw
    one, other = one[differ], other[differ]
    centred = [each - each.mean() for each in (one, other)]
    spread = centred[0].norm() * centred[1].norm()
    if not spread or (count >= _FEWEST_TO_CORRELATE and abs(centred[0] @ centred[1]) > _SAME_DRAWS * spread):
        return False
    limit = _DEVIATIONS * (1 + 16 / count)  # a few numbers tell their own spread badly
    return all(
        abs(a.mean() - b.mean()) <= limit * ((a.var() + b.var()) / count).sqrt()
        for a, b in ((one, other), (one.abs(), other.abs()), (one.square(), other.square()))
    )


def start(context: Context) -> None:
    exchange = _Exchange(context)

    def patch_initialisers(init: Any) -> None:
        for name in [name for name in vars(init) if name.endswith("_") and not name.startswith("_")]:
            taps.listen(init, name, guarded(context, functools.partial(exchange.initialising, name)))
            taps.after(init, name, guarded(context, functools.partial(exchange.initialised, name)))

    added = guarded(context, exchange.parameters_added)
    training_steps.install()
    training_steps.after_step.append(guarded(context, exchange.stepped))
    after_import(
        {
            "torch.nn.init": patch_initialisers,
            "torch.optim.optimizer": lambda module: taps.after(module.Optimizer, "add_param_group", added),
        }
    )
