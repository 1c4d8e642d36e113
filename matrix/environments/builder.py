"""A torch request to a cached environment on this machine."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name, parse_wheel_filename

from matrix.core.digests import digest
from matrix.core.errors import InfraError
from matrix.environments import existing, local_paths, pypi, releases, sealing
from matrix.environments.cache import Cache, Say
from matrix.environments.cuda_builds import PYPI
from matrix.environments.request import CondaRecord, Environment, Extra, Index, Lock, Site, TorchRequest
from matrix.environments.uv import NoSolution
from matrix.spec.conditions import dotted
from matrix.spec.needs import Need, name_in

_INDEX_MEGABYTES = 100
_WHEEL = "<wheel>"  # in a lock, where the node's own copy of the wheel goes


def pin_key(request: TorchRequest, cuda: str | None) -> str:
    """Name a request's pin. `cuda`, here and below, is from `cuda_builds.choose`; None if a CPU will do."""
    kind = cuda if _is_pytorchs(cuda) else bool(cuda) and request.source == "auto"
    return digest(request.key, kind, local_paths.stamps_outside(request.needs, None))


def serves(lock: Lock, request: TorchRequest, cuda: str | None) -> bool:
    if cuda is None or request.source not in ("auto", "pypi"):
        return True
    return lock["source"] != "conda" and bool(lock.get("cuda", PYPI) == cuda)


def _is_pytorchs(cuda: str | None) -> bool:
    return cuda not in (None, PYPI)


def folder_name(request: TorchRequest, lock: Lock) -> str:
    among_torchs = local_paths.stamps_outside(request.needs, None) if lock["wheels"] else []
    return f"torch-{request.version}-{lock['source']}-{digest(lock, *among_torchs, length=8)}"


def site_for(request: TorchRequest, python: str, builds: str, index: Index | None) -> Site:
    """Say where uv builds packages for that interpreter's torch."""
    release = dotted(request.release) if request.release and not request.is_prerelease else None
    import_path = tuple(existing.site_folders(python))
    return replace(pypi.plain_site(index), builds=builds, torch=release, import_path=import_path)


def isolation_options(extras: Sequence[Extra]) -> list[str]:
    return [
        f"--no-build-isolation-package={extra.need.name}" for extra in extras if not extra.build_isolation
    ]


def build(cache: Cache, request: TorchRequest, cuda: str | None, lock: Lock | None, say: Say) -> Environment:
    """Build exactly what `lock` says; without one, this machine's last choice, or a new one."""
    if request.source == "python":
        if not os.access(request.location or "", os.X_OK):
            raise InfraError(f"there is no {request.location} on this node")
        return Environment(str(request.location), "python", {"source": "python"})
    lock = lock or pinned(
        cache, pin_key(request, cuda), lambda: sealing.sealed(_resolve(cache, request, cuda)), say
    )
    name = folder_name(request, lock)
    folder = cache.ensure(name, lambda prefix: _install(cache, request, lock, prefix, say), say)
    return Environment(str(folder / "bin" / "python"), lock["source"], lock, lock["package"], str(folder))


def around(
    cache: Cache, request: TorchRequest, base: Lock, records: list[CondaRecord], say: Say
) -> Environment:
    """Build the same torch among other conda packages. Those replace the wheels of the same names."""
    is_for_python = (each for each in records if any(d.split()[0] == "python" for d in each["depends"]))
    supplied = {canonicalize_name(record["name"]) for record in is_for_python}
    lock = base | {
        "conda": records,
        "wheels": [pin for pin in base["wheels"] if name_in(pin) not in supplied],
    }
    lock["package"] = next((each["file"] for each in records if each["name"] == "pytorch"), base["package"])
    return build(cache, request, None, lock, say)


def pinned(cache: Cache, key: str, resolve: Callable[[], Lock], say: Say) -> Lock:
    with cache.exclusively(key, say):
        lock: Lock | None = cache.pinned(key)
        if lock is None:
            cache.require_space(_INDEX_MEGABYTES)
            say("resolving")
            lock = resolve()
            cache.pin(key, lock)
        return lock


def index_of(request: TorchRequest, cuda: str | None, alone: bool = False) -> Index | None:
    if _is_pytorchs(cuda):
        return pypi.pytorch_index(str(cuda))
    return Index(request.index, alone) if request.index else None


def _pythons(request: TorchRequest) -> tuple[str, ...]:
    if request.python_version:
        minor = releases.minor_of(request.python_version)  # if there is no such patch
        return tuple(dict.fromkeys([request.python_version, minor]))
    if request.source == "wheel":
        tags = parse_wheel_filename(os.path.basename(str(request.location)))[3]
        if named := [f"3.{tag.interpreter[3:]}" for tag in tags if tag.interpreter.startswith("cp3")]:
            return tuple(named)
    usual = releases.pythons_for(request.release or releases.KNOWN[-1])
    return tuple(dict.fromkeys(filter(None, [request.python_preferred, *usual])))


def _resolve(cache: Cache, request: TorchRequest, cuda: str | None) -> Lock:
    from matrix.environments import conda  # rattler is slow to import, and a cached run needs none of it

    release = request.release or releases.KNOWN[-1]
    if request.source == "conda" or (request.source == "auto" and not cuda and not request.is_prerelease):
        for python in _pythons(request):
            specs = [f"pytorch =={dotted(release)} cpu*", f"python {python}.*", *releases.companions(release)]
            if records := conda.solve(cache, specs):
                package = next(record["file"] for record in records if record["name"] == "pytorch")
                return {"source": "conda", "package": package, "conda": records, "wheels": []}
        if request.source == "conda":
            raise InfraError(f"conda-forge has no CPU build of torch {request.version} for this machine")
    python, pins = _resolve_wheels(cache, request, cuda)
    choices = (each for each in _pythons(request) if releases.minor_of(each) == releases.minor_of(python))
    specs = [f"python {each}.*{build}" for each in choices for build in (" *_cp*", "")]
    records = next(filter(None, (conda.solve(cache, [spec]) for spec in specs)), None)
    if not records:
        raise InfraError(f"conda-forge has no Python {python} for this machine")
    package = next(pin for pin in pins if pin.startswith(("torch==", "torch @")))
    if request.source == "wheel":
        pins[pins.index(package)], package = _WHEEL, os.path.basename(str(request.location))
    source = "pypi" if request.source == "auto" else request.source
    origin = request.contents or request.location
    lock: Lock = {"source": source, "package": package, "origin": origin, "conda": records, "wheels": pins}
    return lock | {"source": "pytorch", "cuda": cuda} if _is_pytorchs(cuda) else lock


def _resolve_wheels(cache: Cache, request: TorchRequest, cuda: str | None) -> tuple[str, list[str]]:
    torch = f"torch=={request.version}"
    if request.source == "wheel":
        torch = f"torch @ {Path(str(request.location)).as_uri()}"
    elif _is_pytorchs(cuda):
        torch += f"+{cuda}"
    elif request.index:
        found = pypi.find_torch(
            cache, f"=={request.version}", ["--prerelease", "allow"], index_of(request, cuda, alone=True)
        )
        if found is None:
            raise InfraError(f"{request.location} has no torch {request.version}")
        torch = f"torch=={found}"
    # The label's packages override torch's own pins: that is how it gets another NCCL.
    local_paths.check(request.needs, None)
    wanted = [torch, *releases.companions(request.release or releases.KNOWN[-1]), *request.specs]
    site, errors = pypi.plain_site(index_of(request, cuda)), []
    for python in _pythons(request):
        options = [*pypi.for_python(python), "--only-binary", "torch"]
        options += ["--prerelease", "if-necessary-or-explicit" if not request.is_prerelease else "allow"]
        try:
            pins = pypi.resolve(cache, site, wanted, options, overrides=request.needs)
            return python, list(map(str, pins))  # without their index, which is given again
        except NoSolution as error:
            errors.append(error)
    raise errors[0]


def _install(cache: Cache, request: TorchRequest, lock: Lock, prefix: Path, say: Say) -> dict[str, Any]:
    from matrix.environments import conda

    pins = [Path(str(request.location)).as_uri() if pin == _WHEEL else pin for pin in lock["wheels"]]
    if pins:
        cpu_only = "+cpu" in lock["package"]
        download, on_disk = releases.megabytes("conda" if cpu_only else "pypi", request.release)
        cache.require_space(on_disk)
    channels = request.dependencies.declared.conda.places if request.dependencies else []
    conda.install(cache, lock["conda"], prefix, say, channels)
    if pins:
        say(f"installing {len(pins)} wheels, up to about {download:,} MB to download")
        _install_wheels(cache, request, lock, pins, str(prefix / "bin" / "python"), say)
        for site_packages in prefix.glob("lib/python*/site-packages"):
            sealing.seal_records(site_packages)
    python = next(record["version"] for record in lock["conda"] if record["name"] == "python")
    return {"torch": request.version, "source": lock["source"], "python": python, "cuda": lock.get("cuda")}


def _install_wheels(
    cache: Cache, request: TorchRequest, lock: Lock, pins: list[str], python: str, say: Say
) -> None:
    options, cuda = ["--python", python], lock.get("cuda")
    pins = sealing.opened(pins, "\n".join(request.specs), lambda: _resolve_wheels(cache, request, cuda)[1])
    needs, named = list(map(Need.parse, pins)), {need.name for need in request.needs}
    # The label's come last, as they may be built against this torch.
    labels = [need for need in needs if need.name in named]
    # An index's torch must come from it alone, since PyPI may have another build of that version.
    torch = [need for need in needs if need.name == "torch" and request.source == "index"]
    index = index_of(request, cuda)
    pypi.install(
        cache, pypi.plain_site(index), [n for n in needs if n not in (*labels, *torch)], options, say
    )
    pypi.install(cache, pypi.plain_site(index_of(request, cuda, alone=True)), torch, options, say)
    builds = digest(request.key, lock, local_paths.stamps_outside(request.needs, None))
    site = site_for(request, python, builds, index)
    pypi.install(cache, site, labels, [*options, *isolation_options(request.packages)], say)
