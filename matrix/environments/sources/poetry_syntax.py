"""Poetry's ranges, markers and dependencies, as pip would write them. poetry-core is slow to import."""

import contextlib
import logging
import os
import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet
from poetry.core.constraints.version import Version, VersionRange, parse_constraint
from poetry.core.factory import Factory
from poetry.core.masonry.utils.module import Module, ModuleOrPackageNotFoundError
from poetry.core.packages.dependency import Dependency
from poetry.core.packages.path_dependency import PathDependency
from poetry.core.packages.project_package import ProjectPackage
from poetry.core.pyproject.toml import PyProjectTOML
from poetry.core.version.markers import BaseMarker

from matrix.environments import releases
from matrix.spec.needs import Need

# It warns of missing folders in groups that nobody chose.
logging.getLogger("poetry").addHandler(logging.NullHandler())


def package_at(pyproject: Path, name: str) -> ProjectPackage:
    package = Factory.get_package(name, "0")
    Factory.configure_package(package, PyProjectTOML(pyproject), pyproject.parent.absolute())
    return package


def has_a_module(folder: Path, name: str) -> bool:
    """Whether Poetry finds code of that name to install."""
    try:
        return bool(Module(name, str(folder)))
    except (ModuleOrPackageNotFoundError, ValueError):
        return False


def admits(text: str, version: str) -> bool:
    return parse_constraint(text).allows(Version.parse(version))


def specifier(text: str) -> str:
    """pip has no `||`, so the gap between two ranges is admitted too."""
    with contextlib.suppress(InvalidSpecifier):
        return str(SpecifierSet(text))
    with contextlib.suppress(InvalidSpecifier):  # a bare version, which may end in .*
        return str(Specifier(f"=={text}"))
    parts = parse_constraint(text).flatten()
    if not parts:
        raise ValueError(f"no version is {text}")
    first, last = parts[0], parts[-1]
    if len(parts) == 1 and isinstance(first, Version):
        return f"=={first.text}"
    whole = VersionRange(first.min, last.max, first.include_min, last.include_max)
    gaps = [] if "|" in text else re.findall(r"!= *[^\s,]+", text)
    return str(SpecifierSet(",".join([*([] if whole.is_any() else [str(whole)]), *gaps])))


def pythons(text: str) -> str:
    """The same for a range of Pythons, whose gaps are whole minor versions."""
    wanted, whole = parse_constraint(text), specifier(text)
    gaps = (
        f"!={python}.*"
        for python in sorted(releases.PYTHONS)
        if SpecifierSet(whole).contains(python) and not wanted.allows_any(parse_constraint(f"{python}.*"))
    )
    return ",".join(filter(None, [whole, *gaps]))


def as_need(dependency: Dependency, marker: BaseMarker) -> Need:
    """Its path, if it has one, is absolute."""
    name, extras = dependency.name, tuple(sorted(dependency.extras))
    condition = "" if marker.is_any() else str(marker)
    if isinstance(dependency, PathDependency):
        path = os.path.normpath(Path(dependency.base or "", dependency.path))
        editable = bool(getattr(dependency, "develop", False))
        return Need(name, extras=extras, marker=condition, path=path, editable=editable)
    if dependency.is_direct_origin():
        return Need(name, extras=extras, marker=condition, url=Need.parse(dependency.base_pep_508_name).url)
    return Need(name, specifier(dependency.pretty_constraint), extras, condition)
