"""Syntax trees from astroid, which knows which bindings a name can have at each place."""

import warnings
from collections.abc import Collection, Iterator
from importlib.util import decode_source

from astroid import MANAGER, AstroidError, nodes
from astroid.builder import AstroidBuilder

from matrix.scanning.codebase import File

STAR = "*"  # the name to which an `import *` is bound
_NAME = "<scanned>"
Position = tuple[int, int, int, int]  # where a node begins and ends


class Unreadable(Exception):
    pass


class _OneFileBuilder(AstroidBuilder):  # type: ignore[misc]
    """astroid would go on to import modules from our own path, and to infer what is in them."""

    def add_from_names_to_locals(self, node: nodes.ImportFrom, global_name: Collection[str]) -> None:
        if node.names[0][0] == STAR:
            node.parent.set_local(STAR, node)
        else:
            super().add_from_names_to_locals(node, global_name)

    def delayed_assattr(self, node: nodes.AssignAttr) -> None:
        pass


def parse(file: File) -> nodes.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _OneFileBuilder(MANAGER, False).string_build(decode_source(file.read()), _NAME)
    except (AstroidError, SyntaxError, ValueError, OSError, RecursionError) as error:
        raise Unreadable(str(error.__cause__ or error).replace(f"{_NAME}, ", "")) from None
    finally:
        MANAGER.astroid_cache.pop(_NAME, None)


def walk(tree: nodes.NodeNG) -> list[nodes.NodeNG]:
    """All its nodes, the outer ones first. astroid's own walk costs more with each level."""
    found = [tree]
    for node in found:
        found += node.get_children()
    return found


def position_of(node: nodes.NodeNG) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def node_at(tree: nodes.NodeNG, position: Position) -> nodes.NodeNG:
    """The innermost one."""

    def search(node: nodes.NodeNG) -> Iterator[nodes.NodeNG]:
        for child in node.get_children():
            if child.end_lineno is None or child.end_lineno >= position[2]:
                yield from search(child)
        if position_of(node) == position:
            yield node

    return next(search(tree))


def imported_as(statement: nodes.Import | nodes.ImportFrom, name: str) -> tuple[str, tuple[str, ...]]:
    """Return the module, and the attribute of it if any, to which an import binds that name."""
    if isinstance(statement, nodes.ImportFrom):
        return module_in(statement), (statement.real_name(name),)
    return next((real for real, alias in statement.names if alias == name), name), ()


def module_in(statement: nodes.ImportFrom) -> str:
    return "." * (statement.level or 0) + str(statement.modname)


def last_name_of(node: nodes.NodeNG) -> str:
    return str(getattr(node, "attrname", None) or getattr(node, "name", ""))


def constant_in(node: nodes.NodeNG) -> object:
    return node.value if isinstance(node, nodes.Const) else None


def decorators_of(function: nodes.NodeNG) -> list[str]:
    decorators = getattr(function, "decorators", None)
    return list(map(last_name_of, decorators.nodes)) if decorators else []
