"""What only the source of a torch shows: where a name has gone, and how torch calls a method."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from matrix.scanning.outline import Arguments

_DEFINITION = re.compile(rb"\n(?:def|class) (\w+)")


@cache
def homes(folder: str) -> dict[str, list[str]]:
    """The modules that define each function and class."""
    found: dict[str, list[str]] = {}
    for file in sorted(Path(folder).rglob("*.py")):
        parts = file.relative_to(folder).with_suffix("").parts
        if "testing" not in parts:
            module = ".".join(["torch", *parts]).removesuffix(".__init__")
            for name in set(_DEFINITION.findall(file.read_bytes())):
                found.setdefault(name.decode(), []).append(module)
    return found


@cache
def calls_of(method: str, beside: str) -> list[Arguments]:
    """The calls of methods of that name, in the folder of the file `beside`."""
    sources = (file.read_bytes() for file in sorted(Path(beside).parent.glob("*.py")))
    trees = (ast.parse(source) for source in sources if f".{method}(".encode() in source)
    return [each for tree in trees for each in _calls_in(tree, method)]


def _calls_in(node: ast.AST, method: str) -> Iterator[Arguments]:
    if isinstance(node, ast.If) and "signature" in ast.unparse(node.test):
        return  # torch looks first at what a subclass takes
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == method:
        is_plain = not any(isinstance(each, ast.Starred) for each in node.args)
        if is_plain and ast.unparse(node.func.value) != "super()":
            yield Arguments(len(node.args), tuple(each.arg for each in node.keywords if each.arg))
    for child in ast.iter_child_nodes(node):
        yield from _calls_in(child, method)
