"""The files of a scenario, which travel to the nodes and are copied anew for each attempt."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from matrix.core import limits
from matrix.core.digests import digest
from matrix.core.errors import InputError

DEFINITION_NAMES = ("scenario.yaml", "scenario.yml")
WRITTEN_BY_TOOLS = {".git", "__pycache__", "matrix-runs"}
# A folder with one of these may be an environment, a run or another scenario.
_PERHAPS_FOREIGN = ("journal.jsonl", "results.json", "pyvenv.cfg", "conda-meta", "scenario.yaml")
_OUR_JOURNAL = b'{"run": {"format"'


class Files:
    """Contents by relative path, within the limit. The name of an empty folder ends in a slash."""

    def __init__(self, root: Path) -> None:
        self.contents: dict[str, bytes] = {}
        self.left_out: list[Path] = []
        self._root, self._size = root, 0

    def add(self, paths: Iterable[Path]) -> None:
        """All of them or, with an InputError, none."""
        added: dict[str, bytes] = {}
        size = self._size
        try:
            for path in paths:
                name = os.path.relpath(path, self._root) + ("/" if path.is_dir() else "")
                if name in self.contents:
                    continue
                size += path.stat().st_size if path.is_file() else 0
                if size > limits.SCENARIO_BYTES or len(self.contents) + len(added) >= limits.SCENARIO_FILES:
                    raise InputError(
                        f"{path}: takes its scenario past the limit of {limits.SCENARIO_BYTES >> 20} MB and "
                        f"{limits.SCENARIO_FILES:,} files; keep data elsewhere and name it by its full path"
                    )
                added[name] = path.read_bytes() if path.is_file() else b""
        except OSError as error:
            raise InputError(f"{error.filename}: cannot read it: {error.strerror}") from None
        self.contents |= added
        self._size = size

    def add_if_it_fits(self, path: Path, hidden: bool = True) -> None:
        try:
            self.add(_walk(path, None if hidden else []))
        except InputError:
            self.left_out.append(path)


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    only_mentioned_by: tuple[str, ...] | None = None  # a bare script's name and arguments. Empty: no files
    without: frozenset[Path] = frozenset()  # what is for us, and no use to a rank

    @property
    def files(self) -> dict[str, bytes]:
        return self._files.contents

    @property
    def left_out(self) -> list[Path]:
        """What is too large to take along, and may well not be needed."""
        return self._files.left_out

    @cached_property
    def sources(self) -> list[bytes]:
        return [content for name, content in self.files.items() if name.endswith(".py")]

    @cached_property
    def digest(self) -> str:
        """Without the definition, of which a change of title must not count."""
        names = (name for name in self.files if name not in DEFINITION_NAMES)
        return digest({name: sha256(self.files[name]).hexdigest() for name in names})

    def used_by(self, script: str, arguments: tuple[str, ...]) -> dict[str, bytes]:
        """The other files that it imports or names, directly or not."""
        has_others = self.only_mentioned_by is None and set(self.files) - {script, *DEFINITION_NAMES}
        used = Bundle(self.folder, (script, *arguments)) if has_others else self
        return {name: data for name, data in used.files.items() if name not in (script, *DEFINITION_NAMES)}

    @cached_property
    def _files(self) -> Files:
        files = Files(self.folder)
        if self.only_mentioned_by is not None:
            if self.only_mentioned_by:
                self._add_mentioned(files, *self.only_mentioned_by)
            return files
        # A hidden cache or an environment beside the script must not make the scenario too large to run.
        doubtful: list[Path] = []
        files.add(path for path in _walk(self.folder, doubtful) if path not in self.without)
        for path in doubtful:
            files.add_if_it_fits(path)
        return files

    def _add_mentioned(self, files: Files, script: str, *arguments: str) -> None:
        """Add only what a bare script names, directly or not, since it may lie in any folder."""
        files.add([self.folder / script])
        left = [path for path in _entries(self.folder) if not _is_doubtful(path) and path.name != script]
        while True:
            code = [
                data.decode(errors="replace") for name, data in files.contents.items() if name[-3:] == ".py"
            ]
            text = "\n".join([*code, *(f'"{argument}"' for argument in arguments)])
            named = [path for path in left if _names(text, path)]
            if not named:
                return
            for path in named:
                left.remove(path)
                files.add_if_it_fits(path, hidden=False)


def _names(text: str, path: Path) -> bool:
    module = path.name if path.is_dir() else path.name.partition(".")[0]
    if module not in text:
        return False
    imported = rf"^[ \t]*(from\s+|import\s+([\w., ]*,\s*)?){re.escape(module)}\b"
    if path.suffix in (".py", ".so") or (path.is_dir() and any(path.glob("*.py"))):
        imported += rf"|[\"']{re.escape(module)}[\"'.]"
    if (path.is_dir() or path.suffix in (".py", ".so")) and re.search(imported, text, re.M):
        return True
    return bool(re.search(rf"[\"'}}=]\.?/?{re.escape(path.name)}[\"'/]", text))


def _entries(folder: Path) -> list[Path]:
    paths = (path for path in sorted(folder.iterdir()) if path.name not in WRITTEN_BY_TOOLS)
    return [path for path in paths if os.path.isfile(path) or (os.path.isdir(path) and not is_output(path))]


def is_output(folder: Path) -> bool:
    """Whether it is a run of ours or a tool's cache, by what it holds and not by its name."""
    with contextlib.suppress(OSError), open(folder / "journal.jsonl", "rb") as journal:
        if journal.read(len(_OUR_JOURNAL)) == _OUR_JOURNAL:
            return True
    return os.path.exists(folder / "CACHEDIR.TAG")


def _is_doubtful(path: Path) -> bool:
    marked = any(os.path.exists(path / marker) for marker in _PERHAPS_FOREIGN)
    return marked or path.name.startswith(".") or path.name in DEFINITION_NAMES


def _walk(path: Path, doubtful: list[Path] | None) -> Iterator[Path]:
    """Yield files and empty folders. Given a list, set aside there what may not belong to the scenario."""
    entries = _entries(path) if path.is_dir() else []
    if not entries:
        yield path
    for entry in entries:
        if doubtful is not None and _is_doubtful(entry):
            doubtful.append(entry)
        else:
            yield from _walk(entry, doubtful)
