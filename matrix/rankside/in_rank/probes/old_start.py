"""The patch `old-start`: give one side the random numbers of the other.

One run saves its generators' state and its tensors around each initialiser, as an optimizer gets its
parameters, and after each step. The other takes them over at the same points. It takes only tensors that
are other draws from the same distribution, so a changed initialisation still shows.

With `every_draw`, torch's random functions are such points too. That can upset torch.compile and
TorchScript, so it is a trial of its own.
"""

from __future__ import annotations

import collections
import functools
import itertools
import os
import sys
import zlib
from typing import Any

from .. import randomness, source, taps, tensors, training_steps
from ..imports import after_import
from ..release import own_rank
from . import EXCHANGE_VARIABLE, Context, guarded

DREW_OTHERS = "drew-others"  # a file: the sides drew other numbers for something else than weights
_LAST_STEP = 1000
_MOST_DRAWS, _MOST_BYTES = 20_000, 1 << 30  # of one process, beside its initialisers
_DRAWS = "rand randn rand_like randn_like normal bernoulli randint randint_like randperm multinomial".split()
_DROPOUTS = "dropout dropout2d dropout3d scaled_dot_product_attention".split()
_MOST_COMPARED = 1 << 20
_DEVIATIONS = 6  # chance goes beyond that once in a billion
_SAME_DRAWS, _FEWEST_TO_CORRELATE = 0.99, 12


class _Exchange:
    def __init__(self, context: Context) -> None:
        self._gives, self._claims = context.settings["gives"], context.folder
        self._guarded = functools.partial(guarded, context)
        self._folders: dict[int, str] = {}  # by process, for a forked child is another
        self._met: collections.Counter[object] = collections.Counter()
        self._is_busy = False  # in one of the functions, which may call others in one release alone
        self._draws = self._bytes_drawn = 0

    def patch(self, owner: Any, name: str, takes_the_result: bool = True, is_a_draw: bool = True) -> None:
        original, meet = getattr(owner, name), self._guarded(self._meet)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            is_spent = is_a_draw and (self._draws > _MOST_DRAWS or self._bytes_drawn > _MOST_BYTES)
            if self._is_busy or is_spent or source.is_ours(sys._getframe(1).f_code.co_filename):
                return original(*args, **kwargs)
            self._is_busy = True
            try:
                taps.aside(lambda _: meet(f"before {name}", [], False, is_a_draw))
                result = original(*args, **kwargs)
                taps.aside(lambda _: meet(name, [result] if takes_the_result else [], True, is_a_draw))
                return result
            finally:
                self._is_busy = False

        setattr(owner, name, patched)

    def parameters_added(self, optimizer: Any, *_: Any, **__: Any) -> None:
        self._meet("optimizer", optimizer.param_groups[-1]["params"])

    def stepped(self, step: training_steps.Step) -> None:
        if step.number <= _LAST_STEP:
            self._meet("step", [], explains_a_gap=True)  # the rows of the training show it

    def _meet(
        self, point: str, held: list[Any], explains_a_gap: bool = False, is_a_draw: bool = False
    ) -> None:
        with tensors.unnoticed():
            weights = [each for each in map(tensors.local, held) if each is not None]
            self._draws += is_a_draw
            self._bytes_drawn += sum(each.numel() * each.element_size() for each in weights if is_a_draw)
            # A release may make more calls, so a point is known by its tensors, and a draw by its line.
            key = (
                point,
                [(tuple(each.shape), str(each.dtype)) for each in weights],
                is_a_draw and _users_line(),
            )
            name = zlib.crc32(repr(key).encode())
            self._met[name] += 1
            path = os.path.join(self._folder(), f"{name}-{self._met[name]}")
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
            self._folders[os.getpid()] = os.path.join(os.environ[EXCHANGE_VARIABLE], name)
            os.makedirs(self._folders[os.getpid()], exist_ok=True)
        return self._folders[os.getpid()]


def _users_line() -> tuple[str, int] | None:
    frames = reversed(source.stack(sys._getframe()))
    own = next((each for each in frames if source.is_users(each.f_code.co_filename)), None)
    return own and (os.path.basename(own.f_code.co_filename), own.f_lineno)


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
            exchange.patch(init, name, is_a_draw=False)

    def patch_draws(torch: Any) -> None:
        for owner, names in ((torch, _DRAWS), (torch.Tensor, ("normal_", "uniform_", "bernoulli_"))):
            for name in names:
                exchange.patch(owner, name)
        for name in filter(vars(torch.nn.functional).__contains__, _DROPOUTS):
            exchange.patch(torch.nn.functional, name, takes_the_result=False)

    added = guarded(context, exchange.parameters_added)
    training_steps.install()
    training_steps.after_step.append(guarded(context, exchange.stepped))
    after_import(
        {
            "torch.nn.init": patch_initialisers,
            "torch.optim.optimizer": lambda module: taps.after(module.Optimizer, "add_param_group", added),
            **({"torch": patch_draws} if context.settings["every_draw"] else {}),
        }
    )
