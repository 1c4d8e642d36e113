"""The files of a scenario, which travel to the nodes and are copied anew for each attempt."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from matrix import limits
from matrix.digests import digest
from matrix.errors import InputError

_NEVER_BUNDLED = {"__pycache__", "matrix-runs", "scenario.yaml", "scenario.yml"}
# What marks a folder as a run, an environment or another scenario.
_FOREIGN = ("journal.jsonl", "results.json", "pyvenv.cfg", "conda-meta", "scenario.yaml")


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    only_mentioned_by: tuple[str, ...] | None = None  # a bare script's name and arguments

    @cached_property
    def files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        size = 0
        paths = _walk(self.folder) if self.only_mentioned_by is None else self._mentioned(files)
        for path in paths:
            try:
                size += path.stat().st_size
                if size > limits.SCENARIO_BYTES or len(files) >= limits.SCENARIO_FILES:
                    raise InputError(
                        f"{path}: takes its scenario past the limit of {limits.SCENARIO_BYTES >> 20} MB and "
                        f"{limits.SCENARIO_FILES:,} files; keep data elsewhere and name it by its full path"
                    )
                files[str(path.relative_to(self.folder))] = path.read_bytes()
            except OSError as error:
                raise InputError(f"{path}: cannot read it: {error.strerror}") from None
        return files

    @cached_property
    def sources(self) -> list[bytes]:
        return [content for name, content in self.files.items() if name.endswith(".py")]

    @cached_property
    def digest(self) -> str:
        return digest({name: sha256(content).hexdigest() for name, content in self.files.items()})

    def used_by(self, script: str, arguments: tuple[str, ...]) -> dict[str, bytes]:
        """The other files that it imports or names, directly or not."""
        whole_folder = self.only_mentioned_by is None and len(self.files) > 1
        used = Bundle(self.folder, (script, *arguments)) if whole_folder else self
        return {name: content for name, content in used.files.items() if name != script}

    def _mentioned(self, files: dict[str, bytes]) -> Iterator[Path]:
        """A bare script may lie in any folder, so only what it names, directly or not, goes with it."""
        script, *arguments = self.only_mentioned_by or ()
        yield self.folder / script
        left = [path for path in sorted(self.folder.iterdir()) if _is_bundled(path) and path.name != script]
        while True:
            code = [
                content.decode(errors="replace") for name, content in files.items() if name.endswith(".py")
            ]
            text = "\n".join([*code, *(f'"{argument}"' for argument in arguments)])
            named = [path for path in left if _names(text, path)]
            if not named:
                return
            for path in named:
                left.remove(path)
                yield from _walk(path) if path.is_dir() else [path]


def _names(text: str, path: Path) -> bool:
    module = path.name if path.is_dir() else path.name.partition(".")[0]
    if module not in text:
        return False
    importable = path.suffix in (".py", ".so") or (path.is_dir() and any(path.glob("*.py")))
    imported = (
        rf"^[ \t]*(from\s+|import\s+([\w., ]*,\s*)?){re.escape(module)}\b|[\"']{re.escape(module)}[\"'.]"
    )
    if importable and re.search(imported, text, re.M):
        return True
    return bool(re.search(rf"[\"'}}=]\.?/?{re.escape(path.name)}[\"'/]", text))


def _is_bundled(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _NEVER_BUNDLED:
        return False
    if os.path.isdir(path):
        return not any(os.path.exists(path / marker) for marker in _FOREIGN)
    return os.path.isfile(path)


def _walk(folder: Path) -> Iterator[Path]:
    for path in filter(_is_bundled, sorted(folder.iterdir())):
        yield from _walk(path) if path.is_dir() else [path]
