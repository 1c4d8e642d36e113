"""Which builds a plan needs, and which of them this machine lacks."""

from collections.abc import Iterable
from dataclasses import dataclass

from matrix.environments import builder, releases
from matrix.environments.cache import Cache
from matrix.environments.request import TorchRequest
from matrix.planning.cells import Cell


@dataclass(frozen=True)
class Download:
    torch: str
    version: str | None
    source: str
    cached: bool
    megabytes: int
    packages: list[str]


def wants_cuda(runnable: Iterable[Cell]) -> bool:
    return any(cell.backend.tensors == "cuda" for cell in runnable)


def downloads_for(runnable: list[Cell]) -> list[Download]:
    packages: dict[TorchRequest, set[str]] = {}
    for torch, scenario in {(cell.torch, cell.scenario): None for cell in runnable}:
        packages.setdefault(torch, set()).update(item.spec for item in scenario.definition.requires.packages)
    cuda = wants_cuda(runnable)
    return [describe_download(request, cuda, sorted(specs)) for request, specs in packages.items()]


def describe_download(request: TorchRequest, cuda: bool, packages: list[str]) -> Download:
    cache = Cache()
    lock = cache.pinned(builder.pin_key(request, cuda))
    source = lock["source"] if lock else request.source
    if source == "auto":
        source = "conda" if not cuda and request.release in releases.ON_CONDA_FORGE else "pypi"
    cached = source == "python" or bool(lock and cache.is_built(builder.folder_name(request, lock)))
    small = "+cpu" in (request.version or "") or source == "conda"
    size = 0 if cached else releases.megabytes("conda" if small else source, request.release)[0]
    return Download(request.label, request.version, source, cached, size, packages)
