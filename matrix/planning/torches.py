"""The entries of `--torch` as requests for exact builds."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from matrix.core.digests import digest
from matrix.core.errors import InfraError, InputError
from matrix.core.redaction import Redactor
from matrix.core.url_secrets import hidden
from matrix.environments import existing, pypi, releases
from matrix.environments.cache import Cache
from matrix.environments.request import Extra, Index, TorchRequest
from matrix.spec.axes import TorchEntry
from matrix.spec.conditions import Release, dotted, release_of
from matrix.spec.fields import Package

_NUMBERS = re.compile(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?")
_LATER_RELEASES = "later-releases"


def extras(packages: Sequence[Package]) -> tuple[Extra, ...]:
    return tuple(Extra(package.spec, package.no_deps, package.build_isolation) for package in packages)


class TorchResolver:
    """`online`: whether an index may be asked. `pinned`: label to version, from the run being resumed."""

    def __init__(
        self, source: str, online: bool, pinned: Mapping[str, str] | None = None, cuda: str | None = None
    ) -> None:
        self._source, self._online, self._pinned, self._cuda = source, online, pinned or {}, cuda
        self._cache = Cache()
        later = [release_of(version) for version in self._cache.pinned(_LATER_RELEASES) or ()]
        self._known = sorted({*releases.KNOWN, *filter(None, later)})

    def resolve(self, entries: Sequence[TorchEntry]) -> list[TorchRequest]:
        found: dict[str, TorchRequest] = {}
        for request in (request for entry in entries for request in self._requests(entry)):
            if found.setdefault(request.label, request) != request:
                raise InputError(f"torch: the label '{request.label}' stands for two different builds")
        return list(found.values())

    def _requests(self, entry: TorchEntry) -> list[TorchRequest]:
        base = TorchRequest(
            label=entry.label,
            version=None,
            source=entry.source or ("auto" if entry.cuda else self._source),
            cuda=entry.cuda,
            python_version=entry.python_version,
            packages=extras(entry.packages),
            env=tuple(entry.env.items()),
            index=entry.index and _expand(entry.index, entry.label),
        )
        text = entry.python or entry.wheel or entry.version or entry.label
        if base.index and not entry.wheel:
            return [self._from_index(base, entry.version)]
        if text == "current":
            return [_from_path(base, Path(sys.executable))]
        if text == "latest":
            return [self._release(base, self._latest(entry.label))]
        number = text.lower().removeprefix("torch==").removeprefix("v").removesuffix(".*")
        if span := re.fullmatch(rf"({_NUMBERS.pattern})\s*\.\.\s*({_NUMBERS.pattern})", number):
            prefix = f"{entry.label} " if entry.version else ""
            picked = self._span(text, span[1], span[3])
            return [self._release(replace(base, label=prefix + dotted(each)), each) for each in picked]
        if _NUMBERS.fullmatch(number):
            return [self._release(base, self._newest_of(self._pinned.get(entry.label, number), number))]
        path = Path(os.path.expanduser(text))
        if os.path.lexists(path):
            return [_from_path(base, path)]
        if "/" in text or entry.python or entry.wheel:
            raise InputError(f"torch: {text}: no such file or folder")
        if _is_version(number) and "." in number:
            raise InputError(
                f"torch: {text} is not a plain release; give it a label with an index in a config"
            )
        raise InputError(
            f"torch: '{text}' is not a release (2.7.1, 2.7, 2.5..2.10), 'latest', 'current', a path "
            "or a label of the config"
        )

    def _release(self, base: TorchRequest, release: Release) -> TorchRequest:
        if base.source == "conda" and release < min(releases.ON_CONDA_FORGE):
            first = dotted(min(releases.ON_CONDA_FORGE))
            raise InputError(f"conda-forge has no torch {dotted(release)}: its builds start at {first}")
        cuda = base.cuda or (None if base.source == "conda" else self._cuda)
        return replace(base, version=dotted(release), cuda=cuda)

    def _latest(self, label: str) -> Release:
        if pinned := release_of(self._pinned.get(label, "")):
            return pinned
        self._look_for_later_releases()
        return self._known[-1]

    def _newest_of(self, number: str, asked: str) -> Release:
        if not f"{number}.".startswith(f"{asked}."):
            number = asked
        wanted = tuple(map(int, number.split(".")))
        if not self._matching(wanted) and wanted[:2] >= releases.KNOWN[-1][:2]:
            self._look_for_later_releases()
        if matching := self._matching(wanted):
            return matching[-1]
        below = [release for release in self._known if release < wanted][-1:]
        above = [release for release in self._known if release > wanted][:1]
        nearest = " and ".join(map(dotted, below + above))
        problem = "is older than we can run" if not below else "is not a release"
        if not above and not self._online:
            problem += " known here (`matrix envs build` looks for newer ones)"
        raise InputError(f"torch {asked} {problem}; nearest: {nearest}")

    def _matching(self, wanted: tuple[int, ...]) -> list[Release]:
        return [release for release in self._known if release[: len(wanted)] == wanted]

    def _span(self, text: str, first: str, last: str) -> list[Release]:
        low, high = self._newest_of(first, first), self._newest_of(last, last)
        if low > high:
            raise InputError(f"torch: the range {text} runs backwards")
        return list({release[:2]: release for release in self._known if low <= release <= high}.values())

    def _look_for_later_releases(self) -> None:
        with contextlib.suppress(InfraError):
            while self._online:
                options = ["--resolution", "lowest", "--prerelease", "disallow"]
                found = pypi.find_torch(self._cache, f">{dotted(self._known[-1])}", options)
                release = release_of(found or "")
                if release is None or release <= self._known[-1]:
                    return
                self._known.append(release)
                self._cache.pin(_LATER_RELEASES, [dotted(r) for r in self._known if r > releases.KNOWN[-1]])

    def _from_index(self, base: TorchRequest, version: str | None) -> TorchRequest:
        index = str(base.index)  # two may differ only in a part of the path that is hidden
        base = replace(base, source="index", location=hidden(index), contents=digest(Redactor()(index)))
        if version and version != "latest" and not _is_version(version):
            raise InputError(f"torch: {base.label}: '{version}' is not a version")
        if version and version.count(".") >= 2:
            return replace(base, version=version)
        condition = f"=={version}.*" if version and version != "latest" else ""
        key = digest(base.contents, condition)
        found = self._pinned.get(base.label)
        if found is None and self._online:
            try:
                found = pypi.find_torch(
                    self._cache, condition, ["--prerelease", "allow"], Index(str(base.index), alone=True)
                )
            except InfraError:
                if self._cache.pinned(key) is None:
                    raise
            else:
                if found is None:
                    raise InputError(f"torch: {base.label}: {base.location} has no torch{condition}")
                self._cache.pin(key, found)
        return replace(base, version=found or self._cache.pinned(key))


def _expand(text: str, label: str) -> str:
    """Fill in `${NAME}`, so that an index's password need not be in the file."""
    for name in re.findall(r"\$\{(\w+)\}", text):
        if name not in os.environ:
            raise InputError(f"torch: {label}: its index needs the variable {name}, which is not set")
    expanded = os.path.expandvars(text)
    return os.path.abspath(expanded) if os.path.isdir(expanded) else expanded


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def _from_path(base: TorchRequest, path: Path) -> TorchRequest:
    if path.suffix == ".whl":
        version, contents = existing.describe_wheel(path)
        return replace(
            base, version=version, source="wheel", location=str(path.absolute()), contents=contents
        )
    python = existing.interpreter_in(path)
    version, _, contents = existing.describe_interpreter(python)
    return replace(base, version=version, source="python", location=str(python), contents=contents)
