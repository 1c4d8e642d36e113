"""uv's settings, such as [tool.uv.sources] and [[tool.uv.index]], in a copy of the project."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomli
import tomlkit
from packaging.utils import canonicalize_name

from matrix.core.errors import InfraError
from matrix.environments import local_paths, torch_family
from matrix.environments.pytorchs_index import is_pytorchs
from matrix.spec.needs import PROJECT_VARIABLE, Need, name_in

_GROUP = "asked-of-matrix"
_NOWHERE = "/not-in-the-copy"
_DIRECT_PATH = re.compile(r"(@ *file://)(/[^\s\"';#]+)")
_POETRYS_BACKEND = '\n[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
_FILES = ("pyproject.toml", "uv.toml", "setup.py", "setup.cfg")
# The other keys of [tool.uv.pip] say what `uv pip` is to print, or where it is to install.
_OF_RESOLVING = re.compile(
    r".*index(-url|-strategy)?|find-links|keyring-provider|.*(binary|build).*|prerelease|resolution"
    r"|exclude-newer.*|config-settings.*|dependency-metadata|no-sources.*"
)


@contextlib.contextmanager
def edited(project: str | None, edit: Callable[[Path, str], str]) -> Iterator[None]:
    """Edit the copy's settings while uv reads them."""
    before = {}
    try:
        for file in _files(project, *_FILES):
            text = _read(file)
            if (changed := edit(file, text)) != text:
                before[file] = file.read_bytes()
                file.write_text(changed, encoding="utf-8", errors="surrogateescape")
        yield
    finally:
        for file, content in before.items():
            file.write_bytes(content)


@contextlib.contextmanager
def prepared(
    project: str | None, asked: Sequence[Need] = (), pyproject: str | None = None
) -> Iterator[list[str]]:
    """Fit the copy's settings to the torch under test, and yield uv's options.

    `asked` are the needs beside the project, which get the sources of `pyproject`. A path that may not be
    built is made to lead nowhere, so that it is refused only if uv needs it.
    """
    options, own = [], Path(project or "/", pyproject or "pyproject.toml")

    def edit(file: Path, text: str) -> str:
        if file.suffix == ".toml" and (settings := _settings_in(file, document := _parsed(text))):
            _edit_settings(settings)
            _edit_sources(settings.get("sources", {}), file.parent, str(project))
            if file == own and (group := _with_a_source(asked, settings.get("sources", {}))):
                # uv applies sources only to what the same pyproject.toml requires.
                document.setdefault("dependency-groups", {})[_GROUP] = group
                options.append(f"--group={own}:{_GROUP}")
            text = tomlkit.dumps(document)
        if file.name == "pyproject.toml" and "[tool.poetry" in text and "build-system" not in text:
            text += _POETRYS_BACKEND  # Poetry assumes it, where uv would take setuptools
        return _DIRECT_PATH.sub(lambda found: found[1] + _fenced(found[2], str(project)), text)

    try:
        with edited(project, edit):
            yield options
    except InfraError as error:
        if found := re.search(rf"{_NOWHERE}/([^\s`]+)", str(error)):
            raise local_paths.refusal(unquote(found[1]).replace("^", "..").replace("//", "/")) from None
        raise


def for_any_uv(file: Path, text: str) -> str:
    """Take out `required-version`, which speaks of the user's own uv."""
    if file.suffix != ".toml" or "required-version" not in text:
        return text
    _settings_in(file, document := _parsed(text)).pop("required-version", None)
    return tomlkit.dumps(document) or text


def _edit_settings(settings: Any) -> None:
    settings.pop("required-version", None)
    for key in [key for key in settings.get("pip", {}) if not _OF_RESOLVING.fullmatch(key)]:
        del settings["pip"][key]
    for key in {"constraint-dependencies", "override-dependencies", "build-constraint-dependencies"} & {
        *settings
    }:
        settings[key] = [each for each in settings[key] if not torch_family.follows_torch(name_in(str(each)))]
    for index in settings.get("index", ()):
        if is_pytorchs(index.get("url")):
            index.update({"explicit": True, "default": False})


def _edit_sources(sources: Any, folder: Path, project: str) -> None:
    for name in list(sources):
        if torch_family.follows_torch(canonicalize_name(name)) and not _is_built_here(name, sources[name]):
            del sources[name]
            continue
        for source in sources[name] if isinstance(sources[name], list) else [sources[name]]:
            if "path" in source:  # made absolute, or uv would print it without saying where it starts
                start = os.path.relpath(folder, project)
                source["path"] = _fenced(os.path.normpath(os.path.join(start, source["path"])), project)


def _is_built_here(name: str, source: Any) -> bool:
    """Whether it is a follower of torch that comes as source code, and is thus built for each torch."""
    is_code = "git" in source or "workspace" in source or ("path" in source and ".whl" not in source["path"])
    return canonicalize_name(name) in torch_family.FOLLOWERS and is_code


def followers_built_here(project: str | None) -> set[str]:
    sources = (table.get("sources", {}) for table in _tables(project))
    return {canonicalize_name(name) for each in sources for name in each if _is_built_here(name, each[name])}


def _fenced(path: str, project: str) -> str:
    if local_paths.is_usable(unquote(path), project):
        return os.path.normpath(os.path.join(project, path))
    return f"{_NOWHERE}/{path.replace('..', '^')}"


def _with_a_source(asked: Sequence[Need], sources: Mapping[str, Any]) -> list[str]:
    names = set(map(canonicalize_name, sources))
    return [str(need) for need in asked if need.name in names and not (need.url or need.path)]


def texts(project: str | None) -> list[str]:
    return [_read(file) for file in _files(project, *_FILES)]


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
    declared = (index for table in _tables(project) for index in table.get("index", ()) if "url" in index)
    return {address(index["url"], project): index for index in declared}


def tying(needs: Sequence[Need], project: str | None) -> str:
    """Return a pyproject.toml that ties each package to its index, as no requirements file can."""
    declared, used = indexes(project), dict[str, dict[str, Any]]()
    sources: dict[str, dict[str, Any]] = {}
    for need in needs:
        url = expanded(str(need.index), project)
        at = address(url, project)
        index = {"name": f"index-{len(used)}"} | declared.get(at, {"url": url})
        index |= {"explicit": True, "default": False} | ({"url": url} if os.path.isabs(at) else {})
        sources[str(need.name)] = {"index": used.setdefault(at, index)["name"]}
    asked = [str(replace(need, specifier="")) for need in needs]
    about = {"name": _GROUP, "version": "0", "dependencies": asked}
    return tomlkit.dumps({"project": about, "tool": {"uv": {"sources": sources, "index": [*used.values()]}}})


def _tables(project: str | None) -> Iterator[Any]:
    for file in _files(project, "pyproject.toml", "uv.toml"):
        with contextlib.suppress(tomli.TOMLDecodeError):
            yield _settings_in(file, tomli.loads(_read(file)))


def _files(project: str | None, *names: str) -> list[Path]:
    """Find the files of those names. No link is followed, since it may lead to the user's own files."""
    found = (Path(top, name) for top, _, there in os.walk(project or "") for name in names if name in there)
    return [file for file in found if not file.is_symlink()]


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="surrogateescape")


def _parsed(text: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError:  # a template, say. If uv needs it, uv says what is wrong
        return tomlkit.document()


def _settings_in(file: Path, document: Mapping[str, Any]) -> Any:
    return document if file.name == "uv.toml" else document.get("tool", {}).get("uv", {})
