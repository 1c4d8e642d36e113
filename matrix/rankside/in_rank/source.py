"""What a script's source says about the line that it is on."""

from __future__ import annotations

import ast
import functools
import os
import sys
from types import FrameType

_STANDARD_FOLDER = os.path.join(os.path.dirname(os.__file__), "")
OUR_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_ours(filename: str) -> bool:
    return filename.startswith(OUR_FOLDER)


def is_standard(filename: str) -> bool:
    return filename.startswith((_STANDARD_FOLDER, "<")) and "-packages/" not in filename


def is_users(filename: str) -> bool:
    return not ("-packages/" in filename or is_standard(filename) or is_ours(filename))


@functools.lru_cache(maxsize=4096)
def within(filename: str, own_folders: tuple[str, ...]) -> str | None:
    """Return its path from the folder that holds the user's code, or None if it is not the user's."""
    path = os.path.abspath(filename)
    folder = next((each for each in own_folders if path.startswith(os.path.join(each, ""))), None)
    inside = folder and not filename.startswith("<") and os.path.relpath(path, folder)
    return inside if inside and "site-packages" not in inside else None


@functools.lru_cache(maxsize=256)
def _parse(filename: str) -> list[ast.stmt]:
    try:
        with open(filename, "rb") as file:
            return ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return []


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    blocks = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return blocks + [handler.body for handler in getattr(statement, "handlers", [])]


def _last_line(statement: ast.stmt) -> int:
    if sys.version_info >= (3, 8):
        return statement.end_lineno or statement.lineno
    return max(getattr(node, "lineno", 0) for node in ast.walk(statement))


@functools.lru_cache(maxsize=4096)
def enclosing(filename: str, line: int) -> list[tuple[ast.stmt, bool]]:
    """The statements around a line within its function, outermost first, and whether each ends its block."""
    path: list[tuple[ast.stmt, bool]] = []
    blocks = [_parse(filename)]
    while True:
        found = [(s, s is block[-1]) for block in blocks for s in block if s.lineno <= line <= _last_line(s)]
        if not found:
            return path
        path = [] if isinstance(found[-1][0], _SCOPES) else [*path, found[-1]]
        blocks = _blocks(found[-1][0])


def stack(frame: FrameType | None) -> list[FrameType]:
    """List the frames, outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def nothing_follows(innermost: FrameType) -> bool:
    """Whether the script would have run no further statement after this call."""
    return all(
        last and not isinstance(statement, (ast.For, ast.While))
        for frame in stack(innermost)
        if is_users(frame.f_code.co_filename)
        for statement, last in enclosing(frame.f_code.co_filename, frame.f_lineno)
    )
