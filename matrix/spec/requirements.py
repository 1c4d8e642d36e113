"""Reading pip's requirements files."""

import argparse
import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from packaging.requirements import InvalidRequirement

from matrix.core import limits
from matrix.core.errors import InputError
from matrix.core.text import read_text
from matrix.spec.declared import Declared, Indexes
from matrix.spec.needs import PROJECT_VARIABLE, Need, as_path


class _Options(argparse.ArgumentParser):
    """Those that a line may have."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        valued = (
            "-r --requirement, -c --constraint, -e --editable, -i --index-url --pypi-url, -f --find-links"
        )
        valued += ", --extra-index-url, --hash, --no-binary, --only-binary, --trusted-host, --use-feature"
        for names in f"{valued}, -C --config-settings, --global-option".split(", "):
            self.add_argument(*names.split(), action="append", default=[])
        for name in ("--no-index", "--pre", "--prefer-binary", "--require-hashes"):
            self.add_argument(name, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


_OPTIONS = _Options()


def read_requirements(path: Path, project: Path, inside: Iterable[tuple[int, str]] | None = None) -> Declared:
    """Read a file, with all that it includes.

    `inside`: the numbered lines for pip, in a file of conda's. conda starts pip in that file's folder.
    """
    parts, waiting = [], {(os.path.abspath(path), False): "this requirements file"}
    done: set[tuple[str, bool]] = set()
    while left := [key for key in waiting if key not in done]:
        done.add(left[0])
        file, only_limits = left[0]
        lines: Iterator[tuple[int, list[str]]]
        if inside is not None and len(done) == 1:
            lines = ((number, words) for number, text in inside for _, words in _lines(text))
        else:
            lines = _lines(read_text(file, limits.REQUIREMENTS_BYTES, waiting[left[0]]))
        for number, words in lines:
            try:
                needs, options = _parsed(words)
            except (ValueError, InvalidRequirement) as error:
                cause = str(error).partition("\n")[0]
                raise InputError(f"{file}:{number}: cannot read '{' '.join(words)}': {cause}") from None
            if inside is not None and path.parent.resolve() != project.resolve():
                start = path.parent.absolute()
                needs = tuple(replace(need, path=need.path and str(start / need.path)) for need in needs)
            needs = tuple(need.anchored(project) for need in needs)
            remote = []
            for flag, names in (("-r", options.requirement), ("-c", options.constraint)):
                for name in names:
                    if (local := as_path(name)) is None:
                        remote.append(f"{flag} {name}")
                        continue
                    key = os.path.normpath(os.path.join(os.path.dirname(file), local)), flag == "-c"
                    waiting.setdefault(key, f"this requirements file, which {file} includes")
            part = Declared(constraints=needs) if only_limits else Declared(needs)
            parts.append(
                replace(part, indexes=_indexes(options, Path(file).parent, project), remote=(*remote,))
            )
    return Declared.merged(parts)


def needs_in(text: str) -> list[Need]:
    """Parse a list that a tool wrote."""
    return [need for _, words in _lines(text) for need in _parsed(words)[0]]


def names_a_folder(paths: Iterable[Path], project: Path, read: Callable[[Path, Path], Declared]) -> bool:
    """Whether the files need the project's copy to install from, as `-e .` does."""
    for path in paths:
        if path.suffix in (".toml", ".lock"):
            text = read_text(path, limits.REQUIREMENTS_BYTES, "this requirements file")
            if path.suffix == ".lock" or re.search(r"tool\.uv\.sources|directory|\bpath *=", text):
                return True
            continue
        with contextlib.suppress(InputError):  # it has another format, or else planning says what is wrong
            declared = read(path, project)
            places = (*map(as_path, declared.indexes.links), *(need.path for need in declared.needs))
            if not all(map(os.path.isabs, filter(None, places))):
                return True
    return False


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the words of each whole line, without comments, after the number of its last line."""
    words: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        own = " ".join(takewhile(lambda word: not word.startswith("#"), line.split()))
        words += own.removesuffix("\\").split()
        if words and not own.endswith("\\"):
            yield number, words
            words = []


def _parsed(words: list[str]) -> tuple[tuple[Need, ...], argparse.Namespace]:
    asked = list(takewhile(lambda word: not word.startswith("-"), words))
    options, rest = _OPTIONS.parse_known_args(shlex.split(" ".join(words[len(asked) :])))
    if rest and not (options.editable and ";" in "".join(rest + options.editable)):
        raise ValueError(
            f"pip has no option {rest[0]}" if rest[0].startswith("-") else f"{rest[0]} is too much"
        )
    marker = " ".join(words).partition(";")[2] if options.editable else ""
    texts = [f"-e {each.partition(';')[0]}{marker and '; '}{marker}" for each in options.editable]
    texts += [" ".join(asked)] if asked else []
    return tuple(replace(Need.parse(text), hashes=tuple(options.hash)) for text in texts), options


def _indexes(options: argparse.Namespace, beside: Path, project: Path) -> Indexes:
    flags = [f"--no-binary={each}" for each in options.no_binary]
    flags += [f"--only-binary={each}" for each in options.only_binary]
    flags += [f"--allow-insecure-host={each}" for each in options.trusted_host]
    flags += [flag for flag, is_on in (("--no-index", options.no_index), ("--pre", options.pre)) if is_on]
    default, extra, links = (
        tuple(located(each, beside, project) for each in given)
        for given in (options.index_url, options.extra_index_url, options.find_links)
    )
    return Indexes(default[-1] if default else None, extra, links, tuple(flags))


def located(place: str, beside: Path, project: Path) -> str:
    """Find a folder of wheels as pip does: beside the file, or else in the working folder."""
    if place.startswith(("/", "$")) or ":" in place:
        return place
    folder, root = (
        (beside / place if (beside / place).exists() else project / place).resolve(),
        project.resolve(),
    )
    return (
        f"${{{PROJECT_VARIABLE}}}/{folder.relative_to(root)}" if folder.is_relative_to(root) else str(folder)
    )
