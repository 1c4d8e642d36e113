"""Which package a file belongs to, and whether and where its other versions may be sought."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from matrix.core.errors import InputError
from matrix.environments import builder, project_sources, pypi, search, torch_family
from matrix.environments.cache import Cache
from matrix.environments.request import Lock
from matrix.environments.versions import Versions
from matrix.planning.dependencies import Reader
from matrix.planning.moves import Ran
from matrix.planning.software import packages_of
from matrix.spec.declared import Indexes
from matrix.spec.needs import Need
from matrix.spec.project import write_entries
from matrix.upgrade.remedies.symptoms import LibraryFile


def package_of(file: LibraryFile, side: Ran) -> str | None:
    """Go by the installed records. If those are on another node, the module's name must do."""
    for each in metadata.distributions(path=[file.folder]):
        if f"\n{file.path}," in f"\n{each.read_text('RECORD')}":
            return canonicalize_name(each.name)
    module = canonicalize_name(file.module)
    alike = [name for name in side.build.packages if f"{name}-".startswith(f"{module}-")]
    return module if module in alike else alike[0] if len(alike) == 1 else None


def why_not_sought(side: Ran, name: str, locks: Iterable[Lock]) -> str | None:
    """A name may be private, so it is looked up only where the project itself has it looked up."""
    if torch_family.is_a_cuda_wheel(name):
        return None
    pins = (Need.parse(pin) for lock in locks for pin in lock.get("resolved", ()))
    needs = [*side.needs_of(name), *(need for need in side.cell.torch.needs if need.name == name)]
    if any(need.name == name and (need.url or need.path) for need in (*needs, *pins)):
        return "it comes from a URL or a path"
    if needs or name in side.build.added or _is_plainly_required(side, name):
        return None
    return f"nothing says which index it came from; name it with --upgrade {name}, or your files with -r"


def _is_plainly_required(side: Ran, name: str) -> bool:
    """Whether the files beside an installed environment ask for it, and name no index of their own."""
    project = side.cell.project
    try:
        files = project and Reader(side.cell.options).found(project, None, may_be_installed=False)
    except InputError:
        return False
    if not files or files.declared.indexes != Indexes() or files.declared.remote:
        return False
    needs = (need for need in files.declared.needs if need.name == name)
    return any(
        not (need.url or need.path) and (not need.index or search.is_pypi(need.index)) for need in needs
    )


@contextlib.contextmanager
def versions_of(side: Ran, name: str, version: str) -> Iterator[Versions]:
    """`version`: the one that this side has."""
    project, declared = side.cell.project, packages_of(side.cell).declared
    index = next((need.index for need in side.needs_of(name) if need.index), None)
    need = search.tied_to_pytorch(Need(name, index=index), declared.indexes)
    site = pypi.plain_site(builder.index_of(side.cell.torch, None))
    with contextlib.closing(Cache()) as cache, tempfile.TemporaryDirectory(prefix="matrix-project-") as copy:
        if not torch_family.is_a_cuda_library(name):  # that goes into the build, where no project has a say
            write_entries(Path(copy), project.entries if project else ())
            site = search.with_indexes(replace(site, project=copy), declared.indexes)
        with project_sources.prepared(site.project, [need], declared.pyproject) as sources:
            options = [*pypi.for_python(side.build.python), *sources]
            yield Versions(cache, site, options, need).from_the_same_place(version)
