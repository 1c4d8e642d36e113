"""What a program uses where it lies: linked paths, and folders on PYTHONPATH. It can change between runs."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import islice
from pathlib import Path

from matrix.core import limits
from matrix.core.digests import digest
from matrix.spec.bundle import WRITTEN_BY_TOOLS, is_output

_CODE = (".py", ".pyx", ".sh", ".so", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h")
_LARGEST_READ = 1 << 20  # a larger library goes by its size


def code_digest(paths: Mapping[str, str]) -> str | None:
    """The same for the same code on any machine. None if there is no code."""
    found = {}
    for name, root in paths.items():
        for path in _walk(root):
            with contextlib.suppress(OSError):
                if path.endswith(_CODE) and os.path.isfile(path):
                    size = os.path.getsize(path)
                    content = sha256(Path(path).read_bytes()).hexdigest() if size <= _LARGEST_READ else size
                    found[name + path.removeprefix(root)] = content
    return digest(found) if found else None


def has_changed(root: str, since: float) -> bool:
    """Whether code or data changed, by the inode's time, which a copy that keeps its dates changes too."""
    for path in _walk(root):
        with contextlib.suppress(OSError):
            if os.stat(path).st_ctime > since:
                return True
    return False


def _walk(root: str) -> Iterator[str]:
    """Walk level by level, so that a data set of millions of files hides none of the code above it."""
    waiting, left = deque([root]), limits.LINKED_FILES
    while waiting:
        yield (path := waiting.popleft())
        if left and os.path.isdir(path):
            with contextlib.suppress(OSError), os.scandir(path) as entries:
                listed = list(islice(entries, min(left, limits.LINKED_FILES // 10)))
                left -= len(listed)
                waiting += sorted(entry.path for entry in listed if not _is_written_by_a_tool(entry))


def _is_written_by_a_tool(entry: os.DirEntry[str]) -> bool:
    return entry.name in WRITTEN_BY_TOOLS or (entry.is_dir() and is_output(Path(entry.path)))
