"""Install the packages that a step wants beside its torch."""

import contextlib
import functools
import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from matrix.core.digests import digest
from matrix.core.errors import Conflict, InfraError
from matrix.core.url_secrets import with_login
from matrix.environments import (
    builder,
    local_paths,
    pip_conf,
    project_sources,
    pypi,
    resolution,
    sealing,
    search,
    torch_family,
)
from matrix.environments.cache import Cache, Say
from matrix.environments.existing import versions_in
from matrix.environments.inheriting import Inheritance
from matrix.environments.request import Environment, Installed, Lock, PackageSet, Site, TorchRequest
from matrix.environments.sources.source import Files, Target, as_requirements
from matrix.environments.uv import NoSolution, Unreachable
from matrix.spec.needs import Need, name_in

_SITE = "site-packages"  # by this name, a traceback tells a package's files from the user's own


class TargetLock(NamedTuple):
    files: Files
    problem: str | None = None  # why it is not in the project's own format


class Layer(NamedTuple):
    """The packages that go beside one build of torch."""

    base: Environment
    request: TorchRequest
    wanted: PackageSet

    @classmethod
    def of(cls, base: Environment, request: TorchRequest, wanted: PackageSet) -> "Layer | None":
        """Add the label's packages, which win over the scenario's. A build of wheels has them inside."""
        if not wanted and not (request.packages and base.source in ("conda", "python")):
            return None
        named = {need.name for need in request.needs}
        extras = (*request.packages, *(extra for extra in wanted.extras if extra.need.name not in named))
        return cls(base, request, replace(wanted, extras=extras))


def install(
    cache: Cache, layer: Layer, project: str | None, lock: Lock | None, old: Lock, say: Say
) -> Installed:
    """Install exactly what `lock` says, if given. `project`: a copy on this machine, which is not changed."""
    base, request, wanted = layer
    project, declared = project if wanted.for_a_job else None, wanted.declared
    local_paths.check(wanted.needs, project)
    places = (declared.indexes.default, *declared.indexes.extra, *declared.indexes.links)
    builds = digest(request.key, base.lock, local_paths.stamps_outside(wanted.needs, project, places))
    builds = digest(builds, declared.conda, request.upgrades) if declared.conda else builds

    @functools.cache
    def resolve() -> Lock:
        with _scratch_copy(project) as copy:
            try:
                if declared.conda and base.source != "python":
                    return _resolve_with_conda(cache, layer, builds, copy, old, say)
                site, earlier = _site(layer, base.python, builds, copy), old.get("resolved", ())
                return resolution.resolve(cache, base, request, wanted, site, list(map(Need.parse, earlier)))
            except NoSolution as error:
                if not (wanted.for_a_job or wanted.files):
                    raise
                raise Conflict(str(error).rpartition("dependencies cause: ")[2].rstrip(".")) from None

    def fill(entry: Path) -> dict[str, Any]:
        cache.require_space(200)
        (folder := entry / _SITE).mkdir()
        pins = sealing.opened(chosen["wheels"], _given(wanted, project), lambda: resolve()["wheels"])
        with _scratch_copy(project if pins else None) as copy:
            _install_into(cache, _site(layer, python, builds, copy), layer, python, pins, str(folder), say)
        _check_that_they_admit_torch(str(folder), layer, chosen)
        if "inherits" in chosen:
            replaced = {*versions_in(str(folder)), *filter(None, map(name_in, chosen["local"]))}
            Inheritance(chosen["inherits"], only_pips=bool(declared.conda)).link_into(
                folder, replaced, python
            )
        return {"packages": [str(Need.parse(pin)) for pin in chosen["wheels"]], "source": "pypi"}

    key = digest(builds, *wanted.identity, local_paths.archives_inside(project), old, pip_conf.indexes())
    chosen = lock or builder.pinned(cache, key, lambda: sealing.sealed(resolve()), say)
    python = base.python
    if "conda" in chosen:
        python = builder.around(cache, request, base.lock, chosen["conda"], say).python
    stamps = local_paths.stamps_outside(map(Need.parse, chosen["wheels"]), project)
    folder = str(cache.ensure(f"packages-{digest(key, chosen, stamps, _SITE)}", fill, say) / _SITE)
    return Installed(python, folder, chosen, versions_in(folder), builds)


def _resolve_with_conda(
    cache: Cache, layer: Layer, builds: str, project: str | None, old: Lock, say: Say
) -> Lock:
    """As conda does it: its own packages are installed first, and pip's are chosen to go with them."""
    from matrix.environments import conda_projects  # rattler is slow to import

    plain, request, wanted = layer
    records, for_pip, notes = conda_projects.resolve(cache, plain.lock, request, wanted, old.get("conda", []))
    base = builder.around(cache, request, plain.lock, records, say)
    site = _site(layer, base.python, builds, project)
    # What the old side had from conda is conda's to keep.
    earlier = list(map(Need.parse, old["wheels"] if "conda" in old else old.get("resolved", [])))
    lock = resolution.resolve(cache, base, request, for_pip, site, earlier)
    lock = lock | {"conda": lock.get("conda", records), "notes": list(dict.fromkeys(notes + lock["notes"]))}
    return lock | {
        "package": next((r["file"] for r in lock["conda"] if r["name"] == "pytorch"), plain.lock["package"])
    }


def install_local(
    cache: Cache, layer: Layer, installed: Installed, project: str, folder: str, say: Say
) -> None:
    """Those in the project itself, which change with every edit and are therefore never cached."""
    site = _site(layer, installed.python, installed.builds, project)
    site = replace(site, import_path=(installed.folder, *site.import_path))
    arguments = layer, installed.python, installed.lock["local"], folder, say
    try:  # what the build needs may be cached, and the node may have no network
        offline = replace(site.indexes, flags=(*site.indexes.flags, "--offline"))
        _install_into(cache, replace(site, indexes=offline), *arguments)
    except InfraError:
        _install_into(cache, site, *arguments)


def target_lock(cache: Cache, layer: Layer, installed: Installed, project: str | None) -> TargetLock:
    """Write what was resolved in a form that the project can adopt."""
    wanted = layer.wanted
    assert wanted.files
    # It may hold the user's tokens, so it is kept where only they can read it.
    kept = cache.store("uv") / installed.builds / f"lock-{installed.name}.json"
    with contextlib.suppress(OSError, ValueError):
        return TargetLock(*json.loads(kept.read_bytes()))
    pins = [Need.parse(with_login(pin, _given(wanted, project))) for pin in installed.lock["resolved"]]
    if any(need.name == "torch" and "+" in need.specifier for need in wanted.needs):  # that build has its own
        pins = [pin for pin in pins if not torch_family.is_a_cuda_wheel(pin.name)]
    with _scratch_copy(project if wanted.for_a_job else None) as copy:
        site = _site(layer, installed.python, installed.builds, copy)
        base = layer.base.lock | {"conda": installed.lock.get("conda") or layer.base.lock.get("conda", [])}
        upgraded = tuple(str(extra.need.name) for extra in wanted.extras if extra.is_an_upgrade)
        target = Target(cache, site, installed.python, wanted.declared, pins, base, upgraded)
        source, *others = wanted.files.sources
        if of_conda := [
            each for each in wanted.files.sources if each.declared.conda and "conda" in installed.lock
        ]:
            source, others = of_conda[0], []  # only its format can hold both kinds of package
        try:
            made = TargetLock(as_requirements(target) if others else source.target_lock(target))
        except InfraError as error:
            plain = replace(target, declared=replace(wanted.declared, needs=()))
            made = TargetLock(
                as_requirements(plain), f"the target's {source.name} could not be made: {error}"
            )
            if isinstance(error, Unreachable):
                return made
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.write_text(json.dumps(made))
    return made


def _site(layer: Layer, python: str, builds: str, project: str | None) -> Site:
    base, request, wanted = layer
    is_fitted = (
        wanted.for_a_job or wanted.files or any(torch_family.follows_torch(n.name) for n in wanted.needs)
    )
    index = resolution.index_for(request, base) if is_fitted else None
    site = replace(builder.site_for(request, python, builds, index), project=project)
    return search.with_indexes(site, wanted.declared.indexes)


def _given(wanted: PackageSet, project: str | None) -> str:
    """All the text in which the user may have given a login."""
    specs = (extra.spec for extra in wanted.extras)
    return "\n".join(
        [*specs, wanted.declared.text, *project_sources.texts(project), *pip_conf.indexes().lines]
    )


def _install_into(
    cache: Cache, site: Site, layer: Layer, python: str, pins: list[str], folder: str, say: Say
) -> None:
    needs = [resolution.with_hashes(Need.parse(pin), layer.wanted.declared) for pin in pins]
    options = ["--python", python, "--target", folder, *builder.isolation_options(layer.wanted.extras)]
    with project_sources.prepared(site.project):
        pypi.install(cache, site, needs, options, say)
    sealing.seal_records(Path(folder))


def _check_that_they_admit_torch(folder: str, layer: Layer, lock: Lock) -> None:
    """uv has seen to that, unless no index has this torch."""
    version = str(layer.request.version)
    if not lock.get("is_blind") or layer.request.is_prerelease:
        return
    for package in metadata.distributions(path=[folder]):
        for need in (Need.parse(text) for text in package.requires or () if name_in(text) == "torch"):
            if not need.marker and not need.admits(version):
                raise Conflict(f"{package.name} {package.version} needs {need}, and this is torch {version}")


@contextlib.contextmanager
def _scratch_copy(project: str | None) -> Iterator[str | None]:
    """Copy the project, since resolving writes into it: a setup.py does, and so do we."""
    with tempfile.TemporaryDirectory(prefix="matrix-project-") as folder:
        yield project and str(shutil.copytree(project, f"{folder}/project", symlinks=True))
