"""Packages that come from a path. A build writes into its folder, so only the project's copy is built."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.spec.needs import PROJECT_VARIABLE, Need, as_path


def refusal(path: str) -> InfraError:
    return InfraError(
        f"{path} is not in the project's copy, and a package is built nowhere else, since that writes into "
        "its folder. Give a --project that holds it, by a relative path and without --link, "
        "or name a wheel or an sdist of it by its full path"
    )


def within(path: str, project: str | None) -> Path | None:
    """Its place in the project, unless it, or a link on the way, leads out."""
    real, root = Path(project or "/", path).resolve(), Path(project or "/").resolve()
    return real.relative_to(root) if project and real.is_relative_to(root) else None


def is_usable(path: str, project: str | None) -> bool:
    """Whether a package may come from there. A file is only read, so any that the copy leads to may."""
    if within(path, project) is not None:
        return True
    leaves_the_copy = os.path.normpath(path).split("/")[0] == ".."
    return not leaves_the_copy and not os.path.isdir(os.path.join(project or "/", path))


def check(needs: Iterable[Need], project: str | None) -> None:
    for path in (need.path for need in needs if need.path):
        if not is_usable(path, project):
            raise refusal(path)


def portable(pin: Need, project: str | None) -> Need:
    """Give the pin a path, or an index, that holds for any copy of the project."""
    if pin.index and (inside := within(as_path(pin.index) or "/", project)) is not None:
        return replace(pin, index=f"${{{PROJECT_VARIABLE}}}/{inside}")
    if pin.path is None:
        return pin
    inside = within(pin.path, project)
    return replace(pin, path=str(inside or os.path.realpath(os.path.join(project or "/", pin.path))))


def is_in_the_project(pin: Need) -> bool:
    """Whether a pin that is `portable` names a path in the project."""
    return pin.path is not None and not os.path.isabs(pin.path)


def stamps_outside(
    needs: Iterable[Need], project: str | None, indexes: Iterable[str | None] = ()
) -> list[tuple[str, int, int]]:
    """Return the size and time of each file outside the copy that the needs name or an index holds."""
    named = filter(None, [*(need.path for need in needs), *map(as_path, filter(None, indexes))])
    places = [Path(project or "/", path).resolve() for path in named if within(path, project) is None]
    files = sorted(file for place in places for file in _archives_at(place))
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def archives_inside(project: str | None) -> list[str]:
    """Their digests, since every copy has times of its own."""
    files = (file for kind in ("*.whl", "*.tar.gz") for file in Path(project).rglob(kind)) if project else ()
    return sorted(
        hashlib.sha256(file.read_bytes()).hexdigest()
        for file in files
        if not file.is_symlink() and file.is_file()
    )


def _archives_at(place: Path) -> list[Path]:
    """List the archives there. An index has them one folder down."""
    files = (place, *place.glob("*"), *place.glob("*/*"))
    return [file for file in files if file.suffix in (".whl", ".gz", ".zip") and os.path.isfile(file)]
