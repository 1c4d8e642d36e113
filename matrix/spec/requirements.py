"""pip's requirements files, as text that can travel to a node. uv parses them; we only gather them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from matrix.core import limits
from matrix.core.text import read_text

_INCLUDE = re.compile(
    r"^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*"
    r"""["']?([^\s"'][^"'\n]*?)["']?(?:[ \t]+#.*|[ \t]*)$""",
    re.M,
)
_TORCH = re.compile(r"^[ \t]*(torch(?![\w.-])(?:.*\\\n)*.*)$", re.M | re.I)
_EDITABLE_REPOSITORY = re.compile(r"^[ \t]*(?:-e|--editable)[ \t=]*(?=git\+)", re.M)  # uv refuses those
_PLACE = re.compile(
    r"""[ \t]*(?P<editable>(?:-e|--editable)[ \t=]*)?(?P<name>[\w.-]+(?:\[[^\]]*\])?[ \t]*@[ \t]*)?"""
    r"""(?P<quoted>["']?(?P<place>[^-#\s"'][^\n"']*?)(?P<extras>\[[^\]]*\])?["']?)(?:\s*[;#].*|\s+(?:--.*|\\)?)?"""
)
_FOLDER_OPTION = re.compile(r"(?:-[if]|--(?:(?:extra-)?index-url|find-links))[ \t=]*(\S+)")
_PROJECT_ROOT = re.compile(r"(file:/*)?\$\{(PROJECT_ROOT|MATRIX_PROJECT)\}")
_FIND_LINKS = re.compile(r"^([ \t]*(?:-f|--find-links)[ \t=]*)(?![/$]|\w+:)([^\s=]\S*)", re.M)
PROJECT_VARIABLE = "MATRIX_PROJECT"  # uv fills it in
_INDEX_OPTION = re.compile(
    r"^[ \t]*(?:-[if]|--(?:(?:extra-)?index-url|find-links|no-index|no-binary))\b.*$", re.M
)


@dataclass(frozen=True)
class Requirements:
    named: tuple[str, ...]  # absolute paths
    texts: tuple[tuple[str, str], ...]  # by path, of those and of all they include; without torch's lines
    torch_pins: tuple[tuple[str, str], ...]  # the file's name, and the line that the matrix overrides
    constraints: frozenset[str] = frozenset()  # the paths of those that ask for nothing
    in_project: tuple[tuple[str, str], ...] = ()  # a named one that is read in the copy, and its path there

    @property
    def names_a_folder(self) -> bool:
        """As `-e .` does."""
        paths = filter(None, (path_in(line) or folder_in_option(line) for line in self.lines()))
        return bool(self.in_project) or not all(map(os.path.isabs, paths))

    def lines(self, with_constraints: bool = False) -> list[str]:
        """Return the lines whole, and without comments."""
        left_out = {*dict(self.in_project), *(() if with_constraints else self.constraints)}
        texts = (text for path, text in self.texts if path not in left_out and not path.endswith(".toml"))
        bare = (re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", " ") for text in texts)
        return [line.strip() for text in bare for line in text.splitlines() if line.strip()]

    @property
    def index_options(self) -> list[str]:
        return [line for _, text in self.texts for line in _INDEX_OPTION.findall(text)]

    def write_under(self, root: str) -> list[str]:
        """Each at its own path below `root`, so that they find each other. Returns the named ones."""
        for path, text in self.texts:
            Path(root + path).parent.mkdir(parents=True, exist_ok=True)
            Path(root + path).write_text(
                _INCLUDE.sub(lambda found: _moved(found, root), text), encoding="utf-8"
            )
        return [dict(self.in_project).get(path, root + path) for path in self.named]


def requirement_in(line: str) -> Requirement | None:
    """Parse a line. None for an option, or a path with no name."""
    try:
        return Requirement(re.split(r"\s+(?:#|--hash)", line)[0])
    except InvalidRequirement:
        return None


def name_in(line: str) -> str | None:
    requirement = requirement_in(line)
    return canonicalize_name(requirement.name) if requirement else None


def path_in(line: str) -> str | None:
    """The file or folder that a requirement names. A relative one starts at the project."""
    found = _PLACE.fullmatch(line)
    if found and (
        found["editable"] or found["name"] or re.search(r"^\.|/|\.(whl|tar\.gz|zip)$", found["place"])
    ):
        return _as_path(found["place"])
    return None


def folder_in_option(line: str) -> str | None:
    found = _FOLDER_OPTION.match(line)
    return _as_path(found[1]) if found else None


def _as_path(place: str) -> str | None:
    place = os.path.expandvars(_PROJECT_ROOT.sub(".", place))
    if place.startswith("file:"):
        return unquote(urlsplit(place).path)
    return None if "://" in place or place.startswith("$") else place


def moved(line: str, path: str) -> str:
    """Give that requirement another path."""
    found = _PLACE.fullmatch(line)
    assert found
    place = f"file://{quote(path)}" if os.path.isabs(path) else path
    return line[: found.start("quoted")] + place + (found["extras"] or "") + line[found.end("quoted") :]


def anchored(line: str, project: Path) -> str:
    """Make a folder of the project the copy's, and a file outside it one that is found from the copy."""
    if (path := path_in(line)) is None:
        return line
    root = project.resolve()
    full = Path(os.path.normpath(root / path))
    if not full.is_relative_to(root):
        full = full.resolve()
    if not full.is_relative_to(root):
        return moved(line, str(full)) if full.exists() else line
    is_given_from_outside = os.path.isabs(path) or path.startswith("..")
    return moved(line, f"./{full.relative_to(root)}") if is_given_from_outside and full.is_dir() else line


def _moved(include: re.Match[str], root: str) -> str:
    return include[0].replace(include[1], root + include[1]) if os.path.isabs(include[1]) else include[0]


def _anchored_option(option: re.Match[str], file: str, project: Path) -> str:
    """Find a folder of wheels as pip does: beside the file, or else in the working folder."""
    beside, root = Path(file).parent / option[2], project.resolve()
    folder = (beside if beside.exists() else project / option[2]).resolve()
    inside = folder.is_relative_to(root)
    return option[1] + (f"${{{PROJECT_VARIABLE}}}/{folder.relative_to(root)}" if inside else str(folder))


def read_requirements(paths: Iterable[Path], project: Path = Path()) -> Requirements:
    named = tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)
    texts: dict[str, str] = {}
    pins, waiting = [], [(path, "") for path in named]
    asking, in_project, root = set(named), {}, project.resolve()
    for path, included_by in waiting:
        if path in texts:
            continue
        what = "this requirements file" + (f", which {included_by} includes" if included_by else "")
        text = _EDITABLE_REPOSITORY.sub("", read_text(path, limits.REQUIREMENTS_BYTES, what))
        real = Path(path).resolve()
        if real.name == "pyproject.toml" and real.is_relative_to(root) and "tool.uv.sources" in text:
            texts[path], in_project[path] = text, str(real.relative_to(root))  # its sources start there
            continue
        text = "\n".join(anchored(line, project) for line in text.split("\n"))
        text = _FIND_LINKS.sub(partial(_anchored_option, file=path, project=project), text)
        lines = (re.split(r"\s+#|\s*\\\n|\s+--hash", line)[0].strip() for line in _TORCH.findall(text))
        pins += [(os.path.basename(path), line) for line in lines if line.lower() != "torch"]
        texts[path] = _TORCH.sub(lambda found: "\n" * found[0].count("\n"), text)
        for include in (found for found in _INCLUDE.finditer(text) if "://" not in found[1]):
            included = os.path.normpath(os.path.join(os.path.dirname(path), include[1]))
            waiting.append((included, path))
            if include[0].strip(" \t-").startswith("r"):
                asking.add(included)
    constraints = frozenset(texts) - asking
    return Requirements(named, tuple(texts.items()), tuple(pins), constraints, tuple(in_project.items()))
