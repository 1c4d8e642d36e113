"""pip's requirements files, as text that can travel to a node. uv parses them; we only gather them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from matrix import limits
from matrix.errors import InputError
from matrix.text import decode

_INCLUDE = re.compile(
    r"^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*"
    r"""["']?([^\s"'][^"'\n]*?)["']?(?:[ \t]+#.*|[ \t]*)$""",
    re.M,
)
_TORCH = re.compile(r"^[ \t]*(torch(?![\w.-])(?:.*\\\n)*.*)$", re.M | re.I)
_EDITABLE_REPOSITORY = re.compile(r"^[ \t]*(?:-e|--editable)[ \t=]*(?=git\+)", re.M)  # uv refuses those
_LOCAL = re.compile(r"^[ \t]*((-e|--editable)[ \t=]*)?(\.|[\w.-]+/)|^[ \t]*(-e|--editable)\b", re.M)
_FIND_LINKS = re.compile(r"^([ \t]*(?:-f|--find-links)[ \t=]*)(?![/$]|\w+:)([^\s=]\S*)", re.M)
PROJECT_VARIABLE = "MATRIX_PROJECT"  # uv fills it in
_INDEX_OPTION = re.compile(
    r"^[ \t]*(?:-[if]|--(?:(?:extra-)?index-url|find-links|no-index|no-binary))\b.*$", re.M
)


@dataclass(frozen=True)
class Requirements:
    named: tuple[str, ...]  # absolute paths
    texts: tuple[
        tuple[str, str], ...
    ]  # of those and of all that they include, by path; without torch's lines
    torch_pins: tuple[tuple[str, str], ...]  # the file's name, and the line that the matrix overrides

    @property
    def names_a_folder(self) -> bool:
        """As `-e .` does."""
        return any(_LOCAL.search(text) or PROJECT_VARIABLE in text for _, text in self.texts)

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
        return [root + path for path in self.named]


def _moved(include: re.Match[str], root: str) -> str:
    return include[0].replace(include[1], root + include[1]) if os.path.isabs(include[1]) else include[0]


def _anchored(option: re.Match[str], file: str, project: Path) -> str:
    """As for pip, a folder of wheels is beside the file or else in the working folder."""
    beside, root = Path(file).parent / option[2], project.resolve()
    folder = (beside if beside.exists() else project / option[2]).resolve()
    inside = folder.is_relative_to(root)
    return option[1] + (f"${{{PROJECT_VARIABLE}}}/{folder.relative_to(root)}" if inside else str(folder))


def read_requirements(paths: Iterable[Path], project: Path = Path()) -> Requirements:
    named = tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)
    texts: dict[str, str] = {}
    pins, waiting = [], [(path, "") for path in named]
    for path, included_by in waiting:
        if path in texts:
            continue
        text = _EDITABLE_REPOSITORY.sub("", _read(path, included_by))
        text = _FIND_LINKS.sub(partial(_anchored, file=path, project=project), text)
        lines = (re.split(r"\s+#|\s*\\\n|\s+--hash", line)[0].strip() for line in _TORCH.findall(text))
        pins += [(os.path.basename(path), line) for line in lines if line.lower() != "torch"]
        texts[path] = _TORCH.sub(lambda found: "\n" * found[0].count("\n"), text)
        included = (name for name in _INCLUDE.findall(text) if "://" not in name)
        waiting += [(os.path.normpath(os.path.join(os.path.dirname(path), name)), path) for name in included]
    return Requirements(named, tuple(texts.items()), tuple(pins))


def _read(path: str, included_by: str) -> str:
    try:
        with open(path, "rb") as file:
            raw = file.read(limits.REQUIREMENTS_BYTES + 1)
    except OSError as error:
        origin = f", which {included_by} includes" if included_by else ""
        raise InputError(f"{path}: cannot read this requirements file{origin}: {error.strerror}") from None
    if len(raw) > limits.REQUIREMENTS_BYTES:
        raise InputError(
            f"{path}: larger than the limit of {limits.REQUIREMENTS_BYTES >> 20} MB for requirements"
        )
    return re.sub(r"\r\n?", "\n", decode(raw)).replace("\xa0", " ")
