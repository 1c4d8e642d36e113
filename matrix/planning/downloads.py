"""Which builds a plan needs, and which of them this machine lacks."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from matrix.core.text import listed
from matrix.environments import builder, cuda_builds, releases
from matrix.environments.cache import Cache
from matrix.environments.cards import Card
from matrix.environments.cuda_builds import PYPI, Choice
from matrix.environments.request import TorchRequest
from matrix.planning.cells import Cell
from matrix.planning.software import packages_of

Choices = Mapping[TorchRequest, Choice]


@dataclass(frozen=True)
class Download:
    torch: str
    version: str | None
    source: str
    cached: bool
    megabytes: int
    packages: list[str]
    cuda: str | None = None  # the name of a build from PyTorch's own index
    python: str | None = None  # where checkpoints ask for another than its usual one


def choose_builds(runnable: Iterable[Cell], cards: Sequence[Card], one_kind: bool = False) -> Choices:
    """Choose a CUDA build for each torch that needs one. `one_kind`: the torches are to be compared."""
    # A target's old side may have to be built first, for its versions.
    used = ((each, cell) for cell in runnable for t in cell.torches for each in (t.old_side, t) if each)
    torches = dict.fromkeys(torch for torch, cell in used if cell.backend.tensors == "cuda" or torch.cuda)
    if one_kind and len({card.capability for card in cards}) > 1:
        problem = (
            f"both sides must run on one kind of card, and there are {listed(cards)}. "
            "Leave one kind in CUDA_VISIBLE_DEVICES where Ray starts"
        )
        return dict.fromkeys(torches, Choice(None, problem))
    machine = cards[0].machine if cards else platform.machine()
    return {torch: cuda_builds.choose(torch, cards, machine) for torch in torches}


def build_of(torch: TorchRequest, choices: Choices) -> str | None:
    return choices[torch].build if torch in choices else None


def downloads_for(runnable: list[Cell], choices: Choices) -> list[Download]:
    builds: dict[tuple[str, str], tuple[TorchRequest, set[str]]] = {}
    for cell in runnable:
        wants_some = (
            cell.scenario.definition.requires.packages or cell.scenario.project or cell.torch.dependencies
        )
        for torch in cell.torches:
            first, packages = builds.setdefault((torch.label, torch.key), (torch, set()))
            packages.update(packages_of(cell).names if wants_some else ())
            builds[torch.label, torch.key] = torch if torch in choices else first, packages
    return [
        describe_download(request, build_of(request, choices), sorted(specs))
        for request, specs in sorted(builds.values(), key=lambda item: item[0].release or ())
    ]


def describe_download(request: TorchRequest, cuda: str | None, packages: list[str]) -> Download:
    cache, named = Cache(), None if cuda == PYPI else cuda
    lock = cache.pinned(builder.pin_key(request, cuda))
    source = lock["source"] if lock else "pytorch" if named else request.source
    if source == "auto":
        source = "conda" if not cuda and request.release in releases.ON_CONDA_FORGE else "pypi"
    cached = source == "python" or bool(lock and cache.is_built(builder.folder_name(request, lock)))
    small = "+cpu" in (request.version or "") or source == "conda"
    size = 0 if cached else releases.megabytes("conda" if small else source, request.release)[0]
    return Download(
        request.label, request.version, source, cached, size, packages, named, request.python_preferred
    )


def in_words(download: Download) -> str:
    state = "cached" if download.cached else f"about {download.megabytes:,} MB to download"
    if download.source == "python":
        state = "used as it is"
    origin = f"{download.cuda}, from PyTorch's index" if download.cuda else download.source
    if download.python:
        origin += f", for checkpoints on Python {download.python} if it has such a build"
    packages = f"; with {', '.join(download.packages)}" if download.packages else ""
    return f"torch {download.torch} ({origin}): {state}{packages}"
