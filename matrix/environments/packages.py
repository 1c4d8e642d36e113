"""Install the packages that a step wants beside its torch."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from matrix.digests import digest
from matrix.environments import builder, pypi, resolution
from matrix.environments.cache import Cache, Say
from matrix.environments.request import Environment, Installed, Lock, TorchRequest, Wanted
from matrix.environments.resolution import name_in
from matrix.errors import Conflict
from matrix.redaction import Redactor


def install(
    cache: Cache,
    base: Environment,
    request: TorchRequest,
    wanted: Wanted,
    project: str | None,
    lock: Lock | None,
    say: Say,
) -> Installed:
    """With a `lock`, exactly those versions. `project`: a copy on this machine, which is not changed."""

    def resolve() -> Lock:
        with _scratch_copy(project if wanted.files and wanted.files.names_a_folder else None) as cwd:
            try:
                return resolution.resolve(cache, base, request, wanted, cwd or project or "/")
            except pypi.NoSolution as error:
                if not (wanted.for_a_job or wanted.files):
                    raise
                raise Conflict(str(error).rpartition("dependencies cause: ")[2].rstrip(".")) from None

    def fill(folder: Path) -> dict[str, Any]:
        cache.require_space(200)
        folder.mkdir(parents=True)
        options = ["--python", python, "--target", str(folder), *resolution.isolation_options(wanted.extras)]
        lines = [
            *(wanted.files.index_options if wanted.files else ()),
            *_with_logins(chosen["wheels"], wanted),
        ]
        index = resolution.index_for(request, base) if "local" in chosen else None
        if chosen["wheels"]:
            pypi.install_lines(cache, lines, options, index, say, project or "/")
        return {"packages": chosen["wheels"], "source": "pypi"}

    key = digest(request.key, base.lock, *wanted.identity)
    chosen = lock or builder.pinned(cache, key, resolve, say)
    python = base.python
    if "conda" in chosen:
        python = builder.build(cache, request, None, base.lock | {"conda": chosen["conda"]}, say).python
    folder = str(cache.ensure(f"packages-{digest(key, chosen)}", fill, say))
    return Installed(python, folder, chosen, versions_in(folder))


def install_local(cache: Cache, installed: Installed, project: str, target: str, say: Say) -> None:
    """Those in the project itself, which change with every edit and are therefore never cached."""
    options = ["--python", installed.python, "--target", target, "--no-sources"]
    pypi.install_lines(cache, installed.lock["local"], options, None, say, project)


def versions_in(folder: str) -> dict[str, str]:
    return {canonicalize_name(each.name): each.version for each in metadata.distributions(path=[folder])}


def versions_of(cache: Cache, python: str) -> dict[str, str]:
    return {name: pin.partition("==")[2] for pin in pypi.installed(cache, python) if (name := name_in(pin))}


@contextlib.contextmanager
def _scratch_copy(project: str | None) -> Iterator[str | None]:
    """Asking a project for its requirements runs its setup.py, which writes into it."""
    with tempfile.TemporaryDirectory(prefix="matrix-project-") as folder:
        yield project and str(shutil.copytree(project, f"{folder}/project", symlinks=True))


def _with_logins(pins: list[str], wanted: Wanted) -> list[str]:
    """A lock is stored without passwords, so a requirement that has one is installed as it was given."""
    lines = [
        line.partition(" #")[0].strip()
        for _, text in (wanted.files.texts if wanted.files else ())
        for line in text.splitlines()
    ]
    given = [*(extra.spec for extra in wanted.extras), *lines]
    private = {name_in(spec): spec for spec in given if Redactor()(spec) != spec}
    return [private.get(name_in(pin), pin) for pin in pins]
