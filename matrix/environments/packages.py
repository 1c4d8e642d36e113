"""Install the packages that a step wants beside its torch."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from matrix.core.digests import digest
from matrix.core.errors import Conflict
from matrix.environments import builder, local_paths, project_sources, pypi, resolution, sealing
from matrix.environments.cache import Cache, Say
from matrix.environments.hashes import Hashes
from matrix.environments.request import Environment, Installed, Lock, PackageSet, Site, TorchRequest
from matrix.spec.requirements import name_in


def install(
    cache: Cache,
    base: Environment,
    request: TorchRequest,
    wanted: PackageSet,
    project: str | None,
    lock: Lock | None,
    say: Say,
) -> Installed:
    """Install exactly what `lock` says, if given. `project`: a copy on this machine, which is not changed."""
    project = project if wanted.for_a_job else None
    local_paths.check(wanted.lines, project)
    site = builder.site_for(request, base.lock, wanted.lines, project)

    @functools.cache
    def resolve() -> Lock:
        with _scratch_copy(project) as copy:
            try:
                return resolution.resolve(cache, base, request, wanted, replace(site, project=copy))
            except pypi.NoSolution as error:
                if not (wanted.for_a_job or wanted.files):
                    raise
                raise Conflict(str(error).rpartition("dependencies cause: ")[2].rstrip(".")) from None

    def fill(folder: Path) -> dict[str, Any]:
        cache.require_space(200)
        given = "\n".join([*wanted.lines, *project_sources.texts(project)])
        pins = sealing.opened(chosen["wheels"], given, lambda: resolve()["wheels"])
        index = resolution.index_for(request, base) if "local" in chosen else None
        _install_into(cache, str(folder), python, pins, wanted, index, say, site)
        return {"packages": [pin.partition(pypi.FROM)[0] for pin in chosen["wheels"]], "source": "pypi"}

    key = digest(site.builds, *wanted.identity, local_paths.archives_inside(project))
    chosen = lock or builder.pinned(cache, key, lambda: sealing.sealed(resolve()), say)
    python = base.python
    if "conda" in chosen:
        python = builder.build(cache, request, None, base.lock | {"conda": chosen["conda"]}, say).python
    name = f"packages-{digest(key, chosen, local_paths.stamps_outside(chosen['wheels'], project))}"
    folder = str(cache.ensure(name, fill, say))
    return Installed(python, folder, chosen, versions_in(folder), site)


def install_local(
    cache: Cache, installed: Installed, wanted: PackageSet, project: str, target: str, say: Say
) -> None:
    """Those in the project itself, which change with every edit and are therefore never cached."""
    site = replace(installed.site, project=project)
    with project_sources.prepared(project, (), resolution.follows_torch):
        _install_into(cache, target, installed.python, installed.lock["local"], wanted, None, say, site)


def _install_into(
    cache: Cache,
    folder: str,
    python: str,
    pins: list[str],
    wanted: PackageSet,
    index: pypi.Index | None,
    say: Say,
    site: Site,
) -> None:
    if pins:
        hashes = Hashes(wanted.files, resolution.BUILT_AGAINST_TORCH)
        lines = [*(wanted.files.index_options if wanted.files else ()), *map(hashes.added_to, pins)]
        options = ["--python", python, "--target", folder, *builder.isolation_options(wanted.extras)]
        pypi.install(cache, lines, options, index, say, site)
        sealing.seal_records(Path(folder))


def versions_in(folder: str) -> dict[str, str]:
    return {canonicalize_name(each.name): each.version for each in metadata.distributions(path=[folder])}


def versions_of(cache: Cache, python: str) -> dict[str, str]:
    return {name: pin.partition("==")[2] for pin in pypi.installed(cache, python) if (name := name_in(pin))}


@contextlib.contextmanager
def _scratch_copy(project: str | None) -> Iterator[str | None]:
    """Copy the project, since resolving writes into it: a setup.py does, and so do we."""
    with tempfile.TemporaryDirectory(prefix="matrix-project-") as folder:
        yield project and str(shutil.copytree(project, f"{folder}/project", symlinks=True))
