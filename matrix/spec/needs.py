"""A need is one requirement as pip means it: a package by its name, by a URL or by a path."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

PROJECT_VARIABLE = "MATRIX_PROJECT"  # uv fills it in
_FROM = "  # from "
_ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class Need:
    name: str | None  # canonical. None: only a build can tell
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str | None = None
    path: str | None = None  # a relative one starts at the project
    editable: bool = False
    hashes: tuple[str, ...] = ()
    index: str | None = None  # the one that alone may supply it
    via: tuple[str, ...] = field(default=(), compare=False)  # once resolved: what asked for it

    @classmethod
    def parse(cls, text: str) -> "Need":
        """Parse a requirement, or what `pin` gives. It raises InvalidRequirement."""
        text, _, index = text.strip().partition(_FROM)
        editable, text = text.startswith("-e "), text.removeprefix("-e ").strip()
        start = text.partition(";")[0].partition("@")[0].strip()
        if "/" in start or start.startswith((".", "$")) or start.partition("[")[0].endswith(_ARCHIVES):
            need = cls._unnamed(text)
        elif editable and "@" not in text:
            need = cls._unnamed(f"./{text}")
        else:
            need = cls._named(Requirement(text))
        # uv installs no repository as editable.
        return replace(need, editable=editable and need.path is not None, index=index or None)

    @classmethod
    def _named(cls, parsed: Requirement) -> "Need":
        extras, marker = tuple(sorted(parsed.extras)), str(parsed.marker or "")
        path = parsed.url and as_path(parsed.url)
        url = None if path else parsed.url
        return cls(canonicalize_name(parsed.name), str(parsed.specifier), extras, marker, url, path)

    @classmethod
    def _unnamed(cls, text: str) -> "Need":
        place, semicolon, marker = text.partition("; " if "://" in text else ";")
        place, bracket, extras = (
            place.strip().partition("[") if place.strip().endswith("]") else (place, "", "")
        )
        rest = cls._named(Requirement(f"unnamed{bracket}{extras}{semicolon}{marker}"))
        name, path = None, as_path(place.strip())
        with contextlib.suppress(InvalidWheelFilename):
            name = parse_wheel_filename(_file_in(place.strip()))[0]
        return replace(rest, name=name, url=None if path else place.strip(), path=path)

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        marker = f" ; {self.marker}" if self.marker else ""
        place = self.url or (self.path and _spelt(self.path))
        if not place:
            return f"{self.name}{extras}{self.specifier}{marker}"
        if self.editable or not self.name:
            return f"{'-e ' if self.editable else ''}{place}{extras}{marker}"
        return f"{self.name}{extras} @ {place}{marker}"

    @property
    def line(self) -> str:
        """As a requirements file has it."""
        return " ".join([str(self), *(f"--hash={each}" for each in self.hashes)])

    @property
    def pin(self) -> str:
        """As a lock stores it."""
        return f"{self}{_FROM}{self.index}" if self.index else str(self)

    @property
    def file(self) -> str | None:
        """The name of the archive that it comes from, if it names one."""
        name = _file_in(self.url or self.path or "")
        return name if name.endswith(_ARCHIVES) else None

    @property
    def is_a_folder(self) -> bool:
        return self.path is not None and not self.file

    @property
    def version(self) -> str | None:
        """The one version that it admits, if there is only one."""
        if self.file and self.file.endswith(".whl"):
            return self.file.split("-")[1]
        exact = (each for each in SpecifierSet(self.specifier) if each.operator in ("==", "==="))
        return next((each.version for each in exact if not each.version.endswith("*")), None)

    def admits(self, version: str, of_any_build: bool = False) -> bool:
        """`of_any_build`: a pin such as 2.7.1+cu126 admits 2.7.1+cpu too."""
        if of_any_build and self.version:
            return replace(self, specifier=f"=={self.version.partition('+')[0]}").admits(version)
        return SpecifierSet(self.specifier).contains(version, prereleases=True)

    def holds_on(self, python: str) -> bool:
        """Whether its marker holds on this machine with that Python, such as 3.12."""
        marker = Requirement(f"unnamed; {self.marker}").marker if self.marker else None
        parts = [*python.split("."), "0"]
        versions = {"python_version": ".".join(parts[:2]), "python_full_version": ".".join(parts[:3])}
        return marker is None or marker.evaluate(versions)

    def anchored(self, project: Path) -> "Need":
        """Make a folder of the project the copy's, and a file outside it one that is found from the copy."""
        if self.path is None:
            return self
        root = project.resolve()
        full = Path(os.path.normpath(root / self.path))
        if not full.is_relative_to(root):
            full = full.resolve()
        if not full.is_relative_to(root):
            return replace(self, path=str(full)) if full.exists() else self
        is_given_from_outside = os.path.isabs(self.path) or self.path.startswith("..")
        return (
            replace(self, path=str(full.relative_to(root)))
            if is_given_from_outside and full.is_dir()
            else self
        )


def name_in(text: str) -> str | None:
    with contextlib.suppress(InvalidRequirement):
        return Need.parse(text).name
    return None


def as_path(place: str) -> str | None:
    """The file or folder that a location names, or None for a URL."""
    for variable in ("${PROJECT_ROOT}", f"${{{PROJECT_VARIABLE}}}"):
        if variable in place:
            return os.path.normpath("." + unquote(place.partition(variable)[2]))
    place = os.path.expandvars(place)
    if place.startswith("file:"):
        return unquote(urlsplit(place).path)
    return (
        None
        if "://" in place or place.startswith("$")
        else os.path.normpath(unquote(place.partition("#")[0]))
    )


def _spelt(path: str) -> str:
    if os.path.isabs(path):
        return f"file://{quote(path)}"
    if path != quote(path):  # only a URL can hold a space
        return f"file://${{{PROJECT_VARIABLE}}}/{quote(path)}"
    return path if path.partition("/")[0] in (".", "..") else f"./{path}"


def _file_in(place: str) -> str:
    return os.path.basename(unquote(place.partition("#")[0].partition("?")[0]))
