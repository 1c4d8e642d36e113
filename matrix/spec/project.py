"""The folder that a user's job runs in. It is read once, and each attempt gets a copy."""

import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from matrix.core import limits
from matrix.core.digests import digest
from matrix.core.errors import InputError
from matrix.core.text import listed, some_of
from matrix.spec import ignoring
from matrix.spec.bundle import WRITTEN_BY_TOOLS, is_output

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_MAX_NAMED = 3
_METADATA = re.compile(r"((pyproject|uv)\.toml|setup\.(py|cfg)|require[^/]*(/[^/]*)?\.(txt|in))$")


class ProjectEntry(NamedTuple):
    """A file, a symbolic link or, with neither content nor target, a folder."""

    name: str
    content: bytes | None = None
    executable: bool = False
    target: str | None = None


@dataclass(frozen=True, eq=False)
class Project:
    folder: Path  # absolute, and with no link in it
    links: tuple[str, ...]  # relative to it

    @classmethod
    def at(cls, folder: Path, links: Iterable[str]) -> "Project":
        if not folder.is_dir():
            raise ValueError(f"project: there is no folder {folder}")
        real, names = folder.resolve(), []
        for link in links:
            path = os.path.abspath(folder / os.path.expanduser(link))
            name = os.path.relpath(path, os.path.abspath(folder))
            if name == "." or name.split("/")[0] == "..":
                raise ValueError(
                    f"link: '{link}' is not inside the project, {real}; a job can use it by its full path"
                )
            if not os.path.lexists(real / name):
                raise ValueError(f"link: there is no '{link}' in {real}")
            names.append(name)
        outermost = (n for n in names if not any(n.startswith(f"{other}/") for other in names))
        return cls(real, tuple(sorted(set(outermost))))

    @property
    def targets(self) -> dict[str, str]:
        """Where each linked path really is."""
        return {name: os.path.realpath(self.folder / name) for name in self.links}

    @property
    def entries(self) -> list[ProjectEntry]:
        return self._contents[0]

    @property
    def ignored(self) -> list[str]:
        """What a .gitignore keeps out of the copy."""
        return self._contents[1]

    @cached_property
    def digest(self) -> str:
        return digest(
            [entry._replace(content=sha256(entry.content or b"").digest()) for entry in self.entries]
        )

    @cached_property
    def metadata(self) -> str:
        """Changes when what its own packages require may have."""
        return digest([entry for entry in self.entries if _METADATA.search(entry.name)])

    @cached_property
    def _contents(self) -> tuple[list[ProjectEntry], list[str]]:
        ignored: list[str] = []
        try:
            # Enough to tell where the excess lies, however many files there are.
            walk = self._walk(self.folder, ignoring.rules_above(self.folder), ignored)
            paths = list(islice(walk, 3 * limits.PROJECT_FILES))
            self._check_symlinks(paths)
            self._check_size(paths)
            copied = [self._entry(path) for path in paths]
        except OSError as error:
            raise InputError(
                f"{error.filename}: cannot read it: {error.strerror}; ignore it or --link it"
            ) from None
        linked = [ProjectEntry(name, target=target) for name, target in self.targets.items()]
        return copied + linked, ignored

    @cached_property
    def _tracked(self) -> set[str]:
        """The files that git tracks, and their folders. As in git, no .gitignore applies to them."""
        if not shutil.which("git"):
            return set()
        listing = subprocess.run(["git", "ls-files", "-z"], cwd=self.folder, capture_output=True).stdout
        files = [Path(os.fsdecode(name)) for name in listing.split(b"\0")]
        return {str(path) for file in files for path in (file, *file.parents)}

    def _walk(
        self, folder: Path, rules: ignoring.Rules, ignored: list[str], within_ignored: bool = False
    ) -> Iterator[Path]:
        rules = ignoring.rules_in(folder, ".gitignore") + rules
        for path in sorted(folder.iterdir()):
            name, is_folder = str(path.relative_to(self.folder)), path.is_dir() and not path.is_symlink()
            if name in self.links or path.name in WRITTEN_BY_TOOLS or (path.is_dir() and _is_foreign(path)):
                continue
            leads_to_a_link = any(link.startswith(f"{name}/") for link in self.links)
            is_ignored = within_ignored or ignoring.is_ignored(path, is_folder, rules)
            if is_ignored and name not in self._tracked:
                ignored.append(name)
            elif is_folder or (leads_to_a_link and path.is_dir()):
                if is_folder:
                    yield path
                yield from self._walk(path, rules, ignored, is_ignored)
            elif path.is_symlink() or path.is_file():
                yield path

    def _check_symlinks(self, paths: list[Path]) -> None:
        """Refuse a link out of the copy, through which a job would change files that nobody offered it."""
        allowed = [str(self.folder), *self.targets.values()]
        targets = {path: Path(os.path.realpath(path)) for path in paths if path.is_symlink()}
        leaving = {
            str(path.relative_to(self.folder)): target
            for path, target in targets.items()
            if not any(map(target.is_relative_to, allowed))
        }
        if leaving:
            flags = " ".join(f"--link {shlex.quote(name)}" for name in list(leaving)[:_MAX_NAMED])
            raise InputError(
                f"{self.folder}: a symbolic link leads out of the project, so the job could change the real "
                f"files from inside its copy: {some_of([f'{n} -> {to}' for n, to in leaving.items()])}. "
                f"To let it use them in place, give {flags} (`link` in scenario.yaml); "
                "to leave them out, list them in .gitignore"
            )

    def _check_size(self, paths: list[Path]) -> None:
        sizes, counts = Counter[str](), Counter[str]()
        for path in paths:
            top = path.relative_to(self.folder).parts[0]
            sizes[top] += 0 if path.is_dir() else path.lstat().st_size
            counts[top] += 1
        if counts.total() > limits.PROJECT_FILES:
            large = {name: f"{count:,} files or more" for name, count in _largest(counts)}
        elif sizes.total() > limits.PROJECT_BYTES:
            large = {name: f"{size >> 20:,} MB" for name, size in _largest(sizes)}
        else:
            return
        where = listed(f"{name} ({amount})" for name, amount in large.items())
        flags = " ".join(f"--link {shlex.quote(name)}" for name in large)
        raise InputError(
            f"{self.folder}: is too large to copy for each cell; the limit is "
            f"{limits.PROJECT_BYTES >> 20} MB and {limits.PROJECT_FILES:,} files. Most of it is in {where}. "
            f"Use that in place with {flags}, or list it in .gitignore"
        )

    def _entry(self, path: Path) -> ProjectEntry:
        name = str(path.relative_to(self.folder))
        if path.is_symlink():
            target = Path(os.path.realpath(path))  # one that leads into the project must lead into the copy
            inside = target.is_relative_to(self.folder)
            return ProjectEntry(name, target=os.path.relpath(target, path.parent) if inside else str(target))
        if path.is_dir():
            return ProjectEntry(name)
        return ProjectEntry(name, path.read_bytes(), bool(path.stat().st_mode & 0o100))


def write_entries(folder: Path, entries: Iterable[ProjectEntry]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        path = folder / entry.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.target is not None:
            path.unlink(missing_ok=True)
            path.symlink_to(entry.target)
        elif entry.content is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(entry.content)
            path.chmod(0o755 if entry.executable else 0o644)


def _largest(amounts: Counter[str]) -> list[tuple[str, int]]:
    ranked = amounts.most_common(_MAX_NAMED)
    return [(name, amount) for name, amount in ranked if amount * 10 >= ranked[0][1]]


def _is_foreign(folder: Path) -> bool:
    """Whether it is an environment, whose torch is not the one under test, a cache, or a run of ours."""
    return is_output(folder) or any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
