"""The torch that a project's files lead to."""

import tempfile
from dataclasses import replace
from pathlib import Path

from matrix.core.digests import digest
from matrix.core.errors import InfraError, InputError
from matrix.core.text import listed
from matrix.environments import builder, project_sources, pypi, search
from matrix.environments.cache import Cache
from matrix.environments.request import Site
from matrix.environments.sources import Dependencies
from matrix.spec.project import Project, write_entries

ASK_FOR_IT = "name the torch that you have with --from"


def fresh_torch(files: Dependencies, project: Project, python: str, online: bool) -> str:
    """Find the version that a fresh install would give. The first answer is kept until the files change."""
    cache, names = Cache(), listed(files.names)
    key = digest("torch of", files.digest, project.metadata, python)
    if not online and cache.pinned(key) is None:
        raise InputError(f"{names} does not pin torch; {ASK_FOR_IT}")
    try:
        found = builder.pinned(
            cache, key, lambda: {"package": _resolved(cache, files, project, python)}, lambda _: None
        )
    except InfraError as error:
        raise InputError(
            f"{names} does not pin torch, and does not resolve; {ASK_FOR_IT}. The resolver says: {error}"
        ) from None
    if not found["package"]:
        raise InputError(f"{files.sources[0].without_torch()}; {ASK_FOR_IT}")
    return found["package"]


def _resolved(cache: Cache, files: Dependencies, project: Project, python: str) -> str:
    declared = files.declared
    if declared.conda and (declared.conda.has_torch or not declared.torch_on(python)):
        from matrix.environments import conda_projects  # rattler is slow to import

        if found := conda_projects.own_torch(cache, declared.conda, python):
            return found
    needs = [search.tied_to_pytorch(replace(need, hashes=()), declared.indexes) for need in declared.needs]
    with tempfile.TemporaryDirectory(prefix="matrix-project-") as copy:
        write_entries(Path(copy), project.entries)
        with project_sources.prepared(copy, needs, declared.pyproject) as sources:
            site = search.with_indexes(Site(copy), declared.indexes)
            options = [*pypi.for_python(python), *sources]
            pins = search.resolve(
                cache, site, [*needs, *declared.remote], options, constraints=declared.constraints
            )
    return next((str(pin.version) for pin in pins if pin.name == "torch"), "")
