"""Syntax trees from astroid, which knows which bindings a name can have at each place."""

import ast
import warnings
from collections.abc import Iterator

from astroid import MANAGER, nodes
from astroid.rebuilder import TreeRebuilder

from matrix.scanning.codebase import File

STAR = "*"  # the name to which an `import *` is bound
Position = tuple[int, int, int, int]  # where a node begins and ends
MANAGER.astroid_cache.setdefault("builtins", nodes.Module("builtins"))  # none of them leads to torch


class Unreadable(Exception):
    pass


def parse(file: File) -> list[nodes.NodeNG]:
    """Return all its nodes, the outer ones first.

    astroid's usual builder would go on to import modules from our own path, and to infer what is in them.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = [TreeRebuilder(MANAGER).visit_module(ast.parse(file.read()), "", "", False)]
    except SyntaxError as error:
        raise Unreadable(f"{error.msg}, in line {error.lineno}") from None
    except (ValueError, OSError, RecursionError) as error:
        raise Unreadable(str(error)) from None
    for node in found:
        found += node.get_children()
        if type(node) is nodes.ImportFrom:
            _bind(node)
    return found


def _bind(statement: nodes.ImportFrom) -> None:
    for name, alias in statement.names:
        statement.parent.set_local(alias or name, statement)
        statement.scope().locals[alias or name].sort(key=lambda binding: binding.fromlineno or 0)
        if statement.modname == "__future__":
            statement.root().future_imports.add(name)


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
