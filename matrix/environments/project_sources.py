"""[tool.uv.sources] and [[tool.uv.index]], in a copy of the project."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomlkit
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError

from matrix.core.errors import InfraError
from matrix.environments import local_paths
from matrix.spec.requirements import PROJECT_VARIABLE, requirement_in

_GROUP = "asked-of-matrix"
_NOWHERE = "/not-in-the-copy"
_DIRECT_PATH = re.compile(r"(@ *file://)(/[^\s\"';#]+)")


@contextlib.contextmanager
def prepared(
    project: str | None, asked: Sequence[str], is_torchs: Callable[[str], bool]
) -> Iterator[list[str]]:
    """Edits the copy while uv reads it, and yields uv's options. `asked`: the requirements beside it.

    A path that may not be built is made to lead nowhere, so that it is refused only if uv needs it.
    """
    options, before = [], {}
    try:
        for file in _files(project, "pyproject.toml", "setup.py", "setup.cfg"):
            text = edited = _read(file)
            if file.name == "pyproject.toml" and (
                sources := _uv_table(document := _parsed(text)).get("sources")
            ):
                _edit_sources(sources, file.parent, str(project), is_torchs)
                if file.parent == Path(str(project)) and (group := _with_a_source(asked, sources)):
                    # uv applies sources only to what the same pyproject.toml requires.
                    document.setdefault("dependency-groups", {})[_GROUP] = group
                    options = ["--group", _GROUP]
                edited = tomlkit.dumps(document)
            edited = _DIRECT_PATH.sub(lambda found: found[1] + _fenced(found[2], str(project)), edited)
            if edited != text:
                before[file] = file.read_bytes()
                file.write_text(edited, encoding="utf-8", errors="surrogateescape")
        yield options
    except InfraError as error:
        if found := re.search(rf"{_NOWHERE}/([^\s`]+)", str(error)):
            raise local_paths.refusal(unquote(found[1]).replace("^", "..").replace("//", "/")) from None
        raise
    finally:
        for file, content in before.items():
            file.write_bytes(content)


def _edit_sources(sources: Any, folder: Path, project: str, is_torchs: Callable[[str], bool]) -> None:
    for name in list(sources):
        if is_torchs(canonicalize_name(name)):
            del sources[name]
            continue
        for source in sources[name] if isinstance(sources[name], list) else [sources[name]]:
            if "path" in source:  # made absolute, or uv would print it without saying where it starts
                start = os.path.relpath(folder, project)
                source["path"] = _fenced(os.path.normpath(os.path.join(start, source["path"])), project)


def _fenced(path: str, project: str) -> str:
    if local_paths.is_usable(unquote(path), project):
        return os.path.normpath(os.path.join(project, path))
    return f"{_NOWHERE}/{path.replace('..', '^')}"


def _with_a_source(asked: Sequence[str], sources: Mapping[str, Any]) -> list[str]:
    names = set(map(canonicalize_name, sources))
    requirements = filter(None, map(requirement_in, asked))
    return [str(each) for each in requirements if canonicalize_name(each.name) in names and not each.url]


def texts(project: str | None) -> list[str]:
    return [_read(file) for file in _files(project, "pyproject.toml", "setup.py", "setup.cfg")]


def expanded(location: str, project: str | None) -> str:
    return os.path.expandvars(location.replace(f"${{{PROJECT_VARIABLE}}}", project or "/"))


def address(location: str, project: str | None) -> str:
    """The same for every spelling of an index."""
    url = urlsplit(expanded(location, project))
    if url.scheme in ("", "file"):
        return os.path.realpath(os.path.join(project or "/", unquote(url.path)))
    return f"{url.hostname}:{url.port or {'http': 80}.get(url.scheme, 443)}{unquote(url.path).rstrip('/')}"


def indexes(project: str | None) -> dict[str, dict[str, Any]]:
    """Those that the project declares, by address."""
    tables = (_uv_table(_parsed(_read(file)).unwrap()) for file in _files(project, "pyproject.toml"))
    declared = (index for table in tables for index in table.get("index", ()) if "url" in index)
    return {address(index["url"], project): index for index in declared}


def tying(origins: Mapping[str, str], project: str | None) -> str:
    """Return a pyproject.toml that ties each package to its index, as no requirements file can."""
    declared, used, sources = indexes(project), dict[str, dict[str, Any]](), {}
    for name, url in origins.items():
        at = address(url, project)
        index = {"name": f"index-{len(used)}", "url": url} | declared.get(at, {})
        index |= {"explicit": True, "default": False} | ({"url": url} if os.path.isabs(at) else {})
        sources[name] = {"index": used.setdefault(at, index)["name"]}
    about = {"name": _GROUP, "version": "0", "dependencies": list(origins)}
    return tomlkit.dumps({"project": about, "tool": {"uv": {"sources": sources, "index": [*used.values()]}}})


def _files(project: str | None, *names: str) -> list[Path]:
    """Find the files of those names. No link is followed, since it may lead to the user's own files."""
    found = (Path(top, name) for top, _, there in os.walk(project or "") for name in names if name in there)
    return [file for file in found if not file.is_symlink()]


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="surrogateescape")


def _parsed(text: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text)
    except TOMLKitError:  # a template, say. If uv needs it, uv says what is wrong
        return tomlkit.document()


def _uv_table(document: Mapping[str, Any]) -> Any:
    return document.get("tool", {}).get("uv", {})
