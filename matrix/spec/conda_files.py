"""Reading conda's files: an environment.yml, and each form that `conda list` prints."""

import contextlib
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from matrix.core import limits
from matrix.core.errors import InputError
from matrix.core.text import read_text
from matrix.core.url_secrets import hidden
from matrix.spec import yamlfile
from matrix.spec.conda_needs import CondaNeed, CondaPackages
from matrix.spec.declared import Declared
from matrix.spec.requirements import read_requirements

_KEY = re.compile(r"""^ *\{?["']?(dependencies|channels)["']? *:(?!:)""", re.M)
_TABLE_ROW = re.compile(r"([\w.-]+) +(\d[\w.+!]*) +([\w.+]+|<pip>)(?: +(\S+))?")
# pip can read none of these. A lone `name=version` is likelier a slip in one of its files.
_ONLY_CONDAS = re.compile(
    r"^ *(@EXPLICIT|[\w.-]+=[\w.+!*]+=[\w*]\S*|(python|pytorch(-[cg]pu)?)=\d\S*|[\w./-]+::\w.*"
    r"|\w+://\S+/(noarch|\w+-\w+)/\S+-\S+-\S+\.(conda|tar\.bz2)"
    rf"|{_TABLE_ROW.pattern}) *(#.*)?$|^# platform: (?s:.*)^[\w.-]+=\d",
    re.M,
)
_HEADING = re.compile(r"#.*|@EXPLICIT|List of packages in .*|Name +Version +Build.*|[─-]{3,}|")
_PIPS_BUILDS = ("pypi_0", "<pip>")
_SELECTOR = re.compile(r"sel\((\w+)\)")
_SYSTEMS = {"linux": ("linux", "unix"), "darwin": ("osx", "unix")}


def is_an_environment_file(path: Path) -> bool:
    return bool(_KEY.search(_text_of(path)))


def is_a_list(path: Path) -> bool:
    return bool(_ONLY_CONDAS.search(text := _text_of(path))) and not _KEY.search(text)


def read_any(path: Path, project: Path) -> Declared:
    """Read a file of requirements that may be an environment.yml."""
    return (read_environment_file if is_an_environment_file(path) else read_requirements)(path, project)


def read_environment_file(path: Path, project: Path) -> Declared:
    document = yamlfile.load(path)
    data = document.data if isinstance(document.data, dict) else {}
    needs, pip_lines = [], []
    for at, item in enumerate(_list_at(document, data.get("dependencies"), "dependencies")):
        for key, value in item.items() if isinstance(item, dict) else [(None, item)]:
            place, selector = document.place(("dependencies", at)), _SELECTOR.fullmatch(key or "")
            if key == "pip":
                for index, line in enumerate(_texts_at(document, value, "dependencies", at, key)):
                    number = document.place(("dependencies", at, key, index)).rpartition(":")[2]
                    pip_lines.append((int(number), line))
            elif (key and not selector) or not isinstance(value, str):
                raise InputError(
                    f"{place}: a dependency is a package such as tqdm=4.66, or a list under pip:"
                )
            elif not selector or selector[1] in _SYSTEMS.get(sys.platform, ()):
                needs.append(_need(value, place))
    if not (needs or pip_lines):
        raise InputError(f"{path}: lists no dependencies")
    if pip_lines and all(need.name != "pip" for need in needs):
        needs.append(CondaNeed("pip"))  # as conda does
    channels = _texts_at(document, data.get("channels"), "channels")
    variables = data["variables"] if isinstance(data.get("variables"), dict) else {}
    conda = CondaPackages(tuple(needs), tuple(channels), tuple(map(str, variables)))
    return replace(read_requirements(path, project, pip_lines), conda=_located(conda, path))


def read_list(path: Path, project: Path) -> Declared:
    needs, pip_lines, channels = [], [], []
    for number, line in enumerate(read_text(path, limits.REQUIREMENTS_BYTES).split("\n"), 1):
        if _HEADING.fullmatch(line := line.strip()):
            continue
        line, channel = re.sub(r"\s+#.*", "", line), None
        if row := _TABLE_ROW.fullmatch(line):
            line, channel = "=".join(row.groups()[:3]), row[4] or "defaults"  # conda leaves that one blank
        name, version, build, *_ = [*line.split("="), "", ""]
        if build in _PIPS_BUILDS:
            pip_lines.append((number, f"{name}=={version}"))
        elif build != "dev_0":  # installed from a folder, so no index must be asked for that name
            needs.append(_need(line, f"{path}:{number}"))
            channels += [channel] if channel and channel != "<unknown>" else []
    if not needs:
        raise InputError(f"{path}: lists no conda packages")
    conda = CondaPackages(tuple(needs), tuple(dict.fromkeys(channels)))
    return replace(read_requirements(path, project, pip_lines), conda=_located(conda, path))


def _text_of(path: Path) -> str:
    with contextlib.suppress(InputError):  # the reader that it falls to says what is wrong
        return read_text(path, limits.REQUIREMENTS_BYTES) if path.is_file() else ""
    return ""


def _need(text: str, place: str) -> CondaNeed:
    try:
        return CondaNeed.parse(text)
    except ValueError as error:
        raise InputError(hidden(f"{place}: cannot read '{text}' as a conda package: {error}")) from None


def _list_at(document: yamlfile.Document, value: Any, *location: str | int) -> list[Any]:
    if not isinstance(value or [], list):
        raise InputError(f"{document.place(location)}: {location[-1]} must be a list")
    return list(value or ())


def _texts_at(document: yamlfile.Document, value: Any, *location: str | int) -> list[str]:
    for at, item in enumerate(items := _list_at(document, value, *location)):
        if not isinstance(item, str):
            raise InputError(f"{document.place((*location, at))}: an item of {location[-1]} must be text")
    return list(map(str, items))


def _located(conda: CondaPackages, file: Path) -> CondaPackages:
    """Find a channel that is a folder from beside the file."""

    def located(channel: str) -> str:
        is_a_path = channel.startswith((".", "/", "~"))
        return (file.parent / os.path.expanduser(channel)).resolve().as_uri() if is_a_path else channel

    needs = (replace(need, channel=located(need.channel)) for need in conda.needs)
    return replace(conda, needs=tuple(needs), channels=tuple(map(located, conda.channels)))
