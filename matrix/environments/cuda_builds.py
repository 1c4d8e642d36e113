"""Which of a release's CUDA builds runs on which card.

The kernels of PyPI's builds were read from the wheels. Those of the other builds, which are on PyTorch's own
index, come from its release notes and from the table in torch/cuda/__init__.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from matrix.core.text import listed
from matrix.environments.cards import Card
from matrix.environments.request import TorchRequest
from matrix.spec.conditions import Release, dotted

PYPI = "pypi"  # whichever build of a release PyPI has

# From each minor release on, its builds. PyPI's has a star.
_BUILDS = {
    "x86_64": {
        (1, 4): "cu101*",
        (1, 5): "cu102*",
        (1, 7): "cu102* cu110",
        (1, 8): "cu102* cu111",
        (1, 10): "cu102* cu113",
        (1, 13): "cu117*",
        (2, 0): "cu117* cu118",
        (2, 1): "cu118 cu121*",
        (2, 4): "cu118 cu121* cu124",
        (2, 5): "cu118 cu121 cu124*",
        (2, 6): "cu118 cu124* cu126",
        (2, 7): "cu118 cu126* cu128",
        (2, 8): "cu126 cu128* cu129",
        (2, 9): "cu126 cu128* cu130",
        (2, 11): "cu126 cu128 cu130*",
        (2, 12): "cu126 cu130* cu132",
        (2, 13): "cu126 cu129 cu130* cu132",
        (2, 14): "cu126 cu130* cu132",
        (2, 15): "cu130 cu132*",
    },
    "aarch64": {
        (1, 4): "",
        (2, 7): "cu128",
        (2, 8): "cu129",
        (2, 9): "cu126 cu128 cu130",
        (2, 11): "cu126 cu128 cu130*",
        (2, 12): "cu126 cu130* cu132",
        (2, 13): "cu126 cu129 cu130* cu132",
        (2, 14): "cu126 cu130* cu132",
        (2, 15): "cu130 cu132*",
    },
}
# From each CUDA version on, the compute capabilities that its builds have kernels for.
_KERNELS = {
    "x86_64": {
        100: (37, 50, 60, 70),
        110: (37, 50, 60, 70, 80),
        118: (37, 50, 60, 70, 80, 90),
        120: (50, 60, 70, 80, 90),
        128: (75, 80, 90, 100, 120),
    },
    "aarch64": {120: (80, 90), 128: (80, 90, 100, 120), 130: (80, 90, 100, 110, 120)},
}
_CU128_HAS_VOLTA = ((2, 8), (2, 9), (2, 10))
_OLDEST_DRIVER = {101: 418, 102: 440, 110: 450, 120: 525, 130: 580}


@dataclass(frozen=True)
class Choice:
    """One of the two is None."""

    build: str | None  # PYPI, or a name such as cu126
    problem: str | None = None


@dataclass(frozen=True)
class _CudaBuild:
    name: str
    on_pypi: bool
    kernels: tuple[int, ...]
    oldest_driver: int

    def has_kernels_for(self, card: Card) -> bool:
        return any(k // 10 == card.capability // 10 and k <= card.capability for k in self.kernels)

    def runs_on(self, card: Card) -> bool:
        new_enough = not card.driver or int(card.driver.partition(".")[0]) >= self.oldest_driver
        return new_enough and self.has_kernels_for(card)


def choose(request: TorchRequest, cards: Sequence[Card], machine: str) -> Choice:
    """Choose PyPI's build if it runs on all the cards, or else the one that asks least of the driver."""
    if request.source == "conda":
        return Choice(None, "conda-forge's CPU builds have no CUDA and no nccl; leave out --source conda")
    if request.source not in ("auto", "pypi") or request.release is None or machine not in _BUILDS:
        return Choice(PYPI)  # we know nothing of this build, so the probe alone can tell
    builds = _builds_of(request.release, machine)
    if request.cuda:
        return _named(request, builds, machine)
    fitting = [build for build in builds if all(map(build.runs_on, cards))]
    preferred = (build for build in fitting if build.name == request.cuda_preferred and not build.on_pypi)
    if request.source == "auto" and any(preferred):
        return Choice(request.cuda_preferred)
    if any(build.on_pypi for build in fitting):
        return Choice(PYPI)
    if fitting and request.source == "auto":
        return Choice(fitting[0].name)
    where = listed(dict.fromkeys(f"the {card}" for card in cards)) or machine
    if fitting:
        way_out = f"Its {fitting[0].name} build does: leave out --source pypi"
        return Choice(None, f"PyPI's build of torch {request.version} does not run on {where}. {way_out}")
    way_out = _way_out(builds, cards, machine)
    return Choice(None, f"no CUDA build of torch {request.version} runs on {where}: {way_out}")


def _named(request: TorchRequest, builds: list[_CudaBuild], machine: str) -> Choice:
    """Accept the user's build. They know best, as with a driver that a compatibility package extends."""
    if any(build.name == request.cuda and build.on_pypi for build in builds):
        return Choice(PYPI)
    names = [build.name for build in builds]
    known = {name.rstrip("*") for row in _BUILDS[machine].values() for name in row.split()}
    past_our_table = (request.release or ())[:2] > max(_BUILDS[machine])
    if request.cuda in names or request.cuda not in known or past_our_table:
        return Choice(request.cuda)
    has = f"it has {listed(names)}" if names else f"it has none for {machine}"
    return Choice(None, f"torch {request.version} has no {request.cuda} build; {has}")


def _way_out(builds: list[_CudaBuild], cards: Sequence[Card], machine: str) -> str:
    rows = list(_BUILDS[machine])
    fits = [
        any(all(map(build.runs_on, cards)) for build in _builds_of((*minor, 0), machine)) for minor in rows
    ]
    ways = []
    if able := [build for build in builds if all(map(build.has_kernels_for, cards))]:
        cause = f"its {able[0].name} build needs driver {able[0].oldest_driver} or later"
        ways.append("update the driver (with a compatibility package, give --cuda)")
    else:
        cause = "none has kernels for it"
    if len({card.capability for card in cards}) > 1:
        ways.append("pick one kind of card with --gpu")
    if any(fits):
        first, after_last = fits.index(True), len(fits) - fits[::-1].index(True)
        end = f" but before {dotted(rows[after_last])}" if after_last < len(rows) else ""
        ways.append(f"use torch {dotted(rows[first])} or later{end}")
    return f"{cause}. You can {', or '.join([*ways, 'give --torch a build of your own'])}"


def _builds_of(release: Release, machine: str) -> list[_CudaBuild]:
    """List a release's builds. One that is newer than the table is taken to be like the last in it."""
    row = next((row for since, row in reversed(_BUILDS[machine].items()) if release[:2] >= since), "")
    builds = []
    for word in row.split():
        name = word.rstrip("*")
        cuda = int(name.removeprefix("cu"))
        kernels = _KERNELS[machine][max(since for since in _KERNELS[machine] if since <= cuda)]
        if (machine, name) == ("x86_64", "cu128") and release[:2] in _CU128_HAS_VOLTA:
            kernels += (70,)
        driver = _OLDEST_DRIVER[max(since for since in _OLDEST_DRIVER if since <= cuda)]
        builds.append(_CudaBuild(name, word.endswith("*"), kernels, driver))
    return builds
