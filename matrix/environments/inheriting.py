"""Carry the packages of the user's interpreter over to another torch.

They are linked, and not fetched again: nothing says where they came from, and a name may be private. So only
what follows torch moves unasked, and a package that is in the way is named.

conda's packages are the exception. They load libraries from their own environment, which would clash with
the new torch's, and conda records where each came from. So they are installed again around the new torch.
"""

import json
import mmap
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from matrix.core.errors import Conflict
from matrix.environments import conda_meta, existing, torch_family
from matrix.spec.needs import Need, name_in

_TORCHS_FOLDERS = ("torch", "torchgen", "functorch")


class Inheritance:
    def __init__(self, python: str, only_pips: bool = False) -> None:
        """`only_pips`: what conda installed there is provided in another way."""
        self._python, self._folders = python, existing.site_folders(python)
        found = [each for each in metadata.distributions(path=self._folders) if each.metadata.get_all("Name")]
        self._has = {str(canonicalize_name(each.name)): each.version for each in reversed(found)}
        prefix, of_conda = conda_meta.prefix_of(python), conda_meta.packages(python) if only_pips else []
        records = {Path(path).name for package in of_conda for path in package.distributions}
        found = [each for each in found if getattr(each, "_path", Path()).name not in records]
        self._packages = {str(canonicalize_name(each.name)): each for each in reversed(found)}
        self._condas = {
            prefix / file for each in of_conda for file in each.files if "/site-packages/" in file
        }
        self.versions = {name: each.version for name, each in self._packages.items()}

    def needs_for_another_torch(self, asked: Collection[str | None]) -> Iterator[Need]:
        """What cannot be linked in. `asked` are the names that the user has given."""
        for name, package in self._packages.items():
            if torch_family.follows_torch(name):
                yield Need(name, f"==={package.version}")
            elif name not in asked and _is_compiled_against_torch(package):
                if not (origin := _origin(name, package)) or origin.file and origin.file.endswith(".whl"):
                    raise Conflict(
                        f"{name} is compiled against the old torch. To build it for the target from your "
                        f"index, give --upgrade {name}=={package.version}"
                    )
                yield origin

    def demands(self, python: str) -> Iterator[tuple[str, Need]]:
        """What each package requires and has. The pins of the user's own, installed from a folder, yield."""
        for name, package in self._packages.items():
            origin = _origin(name, package)
            if torch_family.follows_torch(name) or (origin and origin.is_a_folder):
                continue
            for need in (Need.parse(text) for text in package.requires or () if name_in(text)):
                has = self._has.get(str(need.name))
                if need.specifier and has and need.holds_on(python) and need.admits(has):
                    yield name, replace(need, extras=(), marker="")

    def check(self, moved: Mapping[str, str], python: str) -> None:
        for name, need in self.demands(python):
            if name not in moved and (now := moved.get(str(need.name))) and not need.admits(now):
                raise Conflict(
                    f"{name} {self.versions[name]} needs {need}, and the target has {now}. "
                    f"To let it move too, give --upgrade {name}"
                )

    def link_into(self, folder: Path, replaced: Collection[str], python: str) -> None:
        """Link all but torch's own and the `replaced`. Their commands are to start that `python`."""
        kept = {
            n: each
            for n, each in self._packages.items()
            if not (n in replaced or torch_family.follows_torch(n))
        }
        gone = {Path(site, name) for site in self._folders for name in _TORCHS_FOLDERS}
        for package in metadata.distributions(path=self._folders):
            if canonicalize_name(package.metadata["Name"] or "") not in kept:
                gone |= _paths_of(package)
        if self._condas:  # pip may have written over some
            gone |= _with_roots(self._condas)
            gone -= {path for each in kept.values() for path in _paths_of(each)}
        parents = {parent for path in gone for parent in path.parents}
        for site in self._folders:
            _link(Path(site), folder, gone, parents)
        commands = Path(self._python).parent
        for path in (path for each in kept.values() for path in _paths_of(each) if path.parent == commands):
            _link_command(path, folder / "bin" / path.name, Path(python).parent)


def _paths_of(package: metadata.Distribution) -> set[Path]:
    """Its files. A Python package or a record that it holds the root of counts whole."""
    paths = _with_roots({Path(os.path.normpath(str(file.locate()))) for file in package.files or ()})
    own = getattr(package, "_path", None)  # conda and Debian leave no list of files
    tops = () if package.files else (package.read_text("top_level.txt") or package.name).split()
    return paths | {Path(str(package.locate_file(top))) for top in tops} | ({Path(own)} if own else set())


def _with_roots(paths: set[Path]) -> set[Path]:
    return paths | {
        path.parent for path in paths if path.name == "__init__.py" or path.parent.name.endswith("-info")
    }


def _link(source: Path, folder: Path, gone: set[Path], parents: set[Path]) -> None:
    for path in source.iterdir():
        link = folder / path.name
        if path in gone or path.name == "__pycache__":
            continue
        if path.is_dir() and (path in parents or (link.is_dir() and not link.is_symlink())):
            if not (link.is_symlink() or (link / "__init__.py").exists()):  # a namespace, which several share
                _link(path, link, gone, parents)
        elif not os.path.lexists(link):
            folder.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def _link_command(path: Path, link: Path, commands: Path) -> None:
    if path.is_file() and not os.path.lexists(link):
        link.parent.mkdir(exist_ok=True)
        with path.open("rb") as file:
            if file.read(2) != b"#!":
                return link.symlink_to(path)
        link.write_bytes(path.read_bytes().replace(bytes(path.parent), bytes(commands)))
        link.chmod(0o755)


def _origin(name: str, package: metadata.Distribution) -> Need | None:
    if not (record := json.loads(package.read_text("direct_url.json") or "{}")):
        return None
    url, repository = record["url"], record.get("vcs_info")
    url = f"{repository['vcs']}+{url}@{repository['commit_id']}" if repository else url
    folder = f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
    need = Need.parse(f"{name} @ {url}{folder}")
    return None if need.path and not os.path.exists(need.path) else need


def _is_compiled_against_torch(package: metadata.Distribution) -> bool:
    libraries = (Path(str(file.locate())) for file in package.files or () if file.suffix == ".so")
    for path in (path for path in libraries if path.is_file() and path.stat().st_size):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(b"\0libc10.so\0") >= 0:
                return True
    return False
