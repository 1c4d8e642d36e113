"""Editing a pyproject.toml so that it admits the versions that the target has."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name

from matrix.environments.sources.source import Files, Target
from matrix.spec.needs import Need, name_in


def loosened(target: Target) -> Files:
    """Edit each pyproject.toml of the scratch copy so that it admits the target. Return what changed."""
    changed, root = {}, Path(target.site.project or os.devnull)
    folders = {
        ".",
        os.path.dirname(target.declared.pyproject or ""),
        *(pin.path or "." for pin in target.pins),
    }
    for file in (root / folder / "pyproject.toml" for folder in folders if not os.path.isabs(folder)):
        # A link leads to the user's own file.
        if file.is_file() and file.resolve() == root.resolve() / file.relative_to(root):
            document = tomlkit.parse(text := file.read_text(encoding="utf-8-sig"))
            for texts in _lists_in(document):
                for at, item in enumerate(texts):
                    if isinstance(item, str) and (admitting := _admitting(item, target.versions)):
                        texts[at] = admitting
            for table in _poetrys_tables(document):
                _loosen_poetrys(table, target.versions)
            if (edited := tomlkit.dumps(document)) != text:
                file.write_text(edited, encoding="utf-8")
                changed[str(file.relative_to(root))] = edited
    return changed


def _admitting(text: str, versions: Mapping[str, str]) -> str | None:
    """A pin stays a pin, and a range starts at the new version. None if it admits that already."""
    need = Need.parse(text) if name_in(text) else Need(None)
    version = versions.get(need.name or "", "").partition("+")[0]
    if not version or need.admits(version) or (need.version or "").partition("+")[0] == version:
        return None
    return str(replace(need, specifier=f"{'==' if need.version else '>='}{version}"))


def _lists_in(document: Mapping[str, Any]) -> list[Any]:
    about, settings = document.get("project", {}), document.get("tool", {}).get("uv", {})
    return [
        about.get("dependencies", []),
        *about.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
        *(settings.get(f"{kind}-dependencies", []) for kind in ("dev", "constraint", "override")),
    ]


def _build(version: str | None) -> str:
    """Such as +cpu."""
    return "".join((version or "").partition("+")[1:])


def _poetrys_tables(document: Mapping[str, Any]) -> list[Any]:
    own = document.get("tool", {}).get("poetry", {})
    tables = (group.get("dependencies") for group in (own, *own.get("group", {}).values()))
    return [table for table in (*tables, own.get("dev-dependencies")) if table]


def _loosen_poetrys(table: Any, versions: Mapping[str, str]) -> None:
    """A name has a range, a table with one, or a list of such tables, of which one must fit."""
    from matrix.environments.sources import poetry_syntax

    for name, given in table.items():
        version = versions.get(canonicalize_name(name), "").partition("+")[0]
        parts = given if isinstance(given, list) else [given]
        places = [(table, name)] if isinstance(given, str) else [(each, "version") for each in parts]
        ranges = [(at, key, str(at[key])) for at, key in places if key in at]
        if not version or any(poetry_syntax.admits(text.partition("+")[0], version) for *_, text in ranges):
            continue
        for at, key, text in ranges:
            pinned = Need(name, poetry_syntax.specifier(text)).version
            operator = "" if pinned else text[0] if text[0] in "^~" else ">="
            at[key] = f"{operator}{version}{_build(pinned)}"
