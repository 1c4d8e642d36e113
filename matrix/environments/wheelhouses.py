"""An extra index in pip's settings that is a folder on this machine.

Such a wheelhouse has a few files of each package, and pip takes the rest from PyPI. To uv, the first index
that has a name owns it. So uv gets the wheelhouse's files as links, and is told to prefer their versions.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import parse_sdist_filename, parse_wheel_filename

from matrix.spec.declared import Indexes
from matrix.spec.needs import Need, as_path

_FILE = re.compile(r"[\w.+%!-]+\.(?:whl|tar\.gz)\b")


def as_links(indexes: Indexes) -> Indexes:
    remote = tuple(each for each in indexes.extra if not as_path(each))
    return replace(
        indexes, extra=remote, links=(*indexes.links, *(page.as_uri() for page in _pages(indexes)))
    )


def pins(indexes: Indexes) -> Iterator[Need]:
    """Every version that they hold."""
    for page in _pages(indexes):
        for file in map(unquote, set(_FILE.findall(page.read_text(encoding="utf-8", errors="replace")))):
            with contextlib.suppress(ValueError):
                name, version = (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(
                    file
                )[:2]
                yield Need(name, f"=={version}")


def _pages(indexes: Indexes) -> list[Path]:
    folders = () if "--no-index" in indexes.flags else filter(None, map(as_path, indexes.extra))
    return [page for folder in folders for page in sorted(Path(folder).absolute().glob("*/index.html"))]
