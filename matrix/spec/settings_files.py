"""The small files from which a scenario's program may take its settings."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from matrix.spec.bundle import WRITTEN_BY_TOOLS, is_output
from matrix.spec.scenario import Scenario

_DOTENV = re.compile(r"\.env([._-].*)?|\.envrc(\..*)?|.*\.env")
_CONFIG = re.compile(r".*\.(py|sh|ya?ml|json|toml|ini|cfg|conf|properties)|\.?(netrc|secrets|credentials)")
_NOT_THE_USERS = {*WRITTEN_BY_TOOLS, "site-packages", "node_modules", "conda-meta"}
_LARGEST_FILE = 256 << 10
# Of what a job uses in place or git ignores, which may be a data set of millions of files.
_MOST_IN_A_FOLDER, _MOST_ENTRIES, _MOST_BYTES = 2000, 20_000, 20 << 20


def is_a_dotenv(name: str) -> bool:
    return bool(_DOTENV.fullmatch(name))


def settings_files(scenario: Scenario, words: list[str], seen: set[Path]) -> Iterator[tuple[Path, bytes]]:
    """Yield them, the likeliest to hold a secret first. `words`: its arguments, which may name some."""
    project, bundle = scenario.project, scenario.bundle
    working = project.folder if project else scenario.shell.folder if scenario.shell else bundle.folder
    folders = [Path(os.path.abspath(each)) for each in (working, bundle.folder, bundle.folder.resolve())]
    named = (working / os.path.expanduser(word.rpartition("=")[2]) for word in words if "\0" not in word)
    yield from _read(named, seen)
    # python-dotenv looks in each folder above the script's.
    above = (path for each in folders for folder in each.parents for path in _listing(folder))
    near = [path for folder in folders for path in _listing(folder)]
    yield from _read(chain(near, (path for path in above if is_a_dotenv(path.name))), seen)
    yield from _held(((bundle.folder / name, data) for name, data in bundle.files.items()), seen)
    if project:
        links = [entry.name for entry in project.entries if entry.target is not None]
        yield from _read(_walk([project.folder / name for name in (*links, *project.ignored)], seen), seen)
        by_depth = sorted(project.entries, key=lambda entry: entry.name.count("/"))
        yield from _held(
            ((project.folder / each.name, each.content) for each in by_depth if each.content), seen
        )


def _is_wanted(path: Path, seen: set[Path]) -> bool:
    return bool(_CONFIG.fullmatch(path.name) or is_a_dotenv(path.name)) and path not in seen


def _held(files: Iterable[tuple[Path, bytes]], seen: set[Path]) -> Iterator[tuple[Path, bytes]]:
    for path, content in files:
        if len(content) <= _LARGEST_FILE and _is_wanted(path, seen):
            seen.add(path)
            yield path, content


def _read(paths: Iterable[Path], seen: set[Path]) -> Iterator[tuple[Path, bytes]]:
    left = _MOST_BYTES
    for path in paths:
        with contextlib.suppress(OSError):  # then the job cannot read it either
            is_due = _is_wanted(path, seen) and (left > 0 or is_a_dotenv(path.name))
            if is_due and path.is_file() and (size := path.stat().st_size) <= _LARGEST_FILE:
                left -= size
                yield from _held([(path, path.read_bytes())], seen)


def _listing(folder: Path) -> list[Path]:
    """List a folder. A .env is found by its name, even in one that is too large or too closed to list."""
    names = {".env"}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        names.update(entry.name for entry in islice(entries, _MOST_IN_A_FOLDER))
    return [folder / name for name in sorted(names - _NOT_THE_USERS)]


def _walk(paths: list[Path], seen: set[Path]) -> Iterator[Path]:
    """Walk level by level, since settings lie near the top and data further down."""
    waiting, left = deque(paths), _MOST_ENTRIES
    while waiting:
        path = waiting.popleft()
        if not os.path.isdir(path):
            yield path
        elif left > 0 and path not in seen and not is_output(path):
            seen.add(path)
            waiting += (entries := _listing(path))
            left -= len(entries)
