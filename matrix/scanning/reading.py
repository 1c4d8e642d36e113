"""Make the outline of a file."""

import sys
from inspect import Parameter
from typing import Any

from astroid import nodes

from matrix.scanning.codebase import File
from matrix.scanning.expressions import Expressions, any_of, key_of, then
from matrix.scanning.outline import (
    CALL,
    HERE,
    OPAQUE,
    SUPER,
    Arguments,
    ClassOutline,
    Outline,
    Parameters,
    Path,
    Paths,
    Role,
    Use,
)
from matrix.scanning.trees import (
    STAR,
    Unreadable,
    constant_in,
    decorators_of,
    last_name_of,
    module_in,
    parse,
    position_of,
)

_STATEMENTS = (nodes.Import, nodes.ImportFrom, nodes.ClassDef)
_OF_INTEREST = (*_STATEMENTS, nodes.Attribute, nodes.AssignAttr, nodes.Name, nodes.Call)


def outline_of(file: File) -> Outline:
    try:
        parts = parse(file)
        outline = _Reader(parts[0], [node for node in parts if isinstance(node, _OF_INTEREST)]).outline
    except (Unreadable, RecursionError) as error:
        return Outline(problem=str(error))
    for node in parts:  # a tree is full of cycles, and collecting them would take as long as all the rest
        vars(node).clear()
    return outline


class _Reader:
    def __init__(self, tree: nodes.Module, everything: list[nodes.NodeNG]) -> None:
        calls = [node for node in everything if isinstance(node, nodes.Call)]
        self._expressions = expressions = Expressions(tree, calls)
        self._assigned: dict[str, dict[str, list[nodes.AssignAttr]]] = {}  # by class, and attribute
        self.outline = Outline(
            {name: expressions.bound_by(each, name) for name, each in tree.locals.items() if name != STAR},
            list(map(module_in, tree.locals.get(STAR, ()))),
        )
        imports = (node for node in everything if isinstance(node, nodes.ImportFrom))
        self._imported = {alias or name for node in imports for name, alias in node.names}
        for node in everything:
            self._note_the_uses_in(node)
        for node in everything:
            if isinstance(node, nodes.ClassDef):
                self._note_the_class(node)
        self.outline.uses = {use: at for use, at in self.outline.uses.items() if self._may_reach_torch(use)}

    def _may_reach_torch(self, use: Use) -> bool:
        """Most uses are of an object's own attributes, and need not be kept."""
        match use.paths:
            case [Path("", (cls, "()", name, *rest))] if cls in self.outline.classes:
                values = self.outline.classes[cls].members.get(name)
                is_an_alias = values and all(each and CALL not in each.steps[-1:] for each in values)
                return values is None or bool(is_an_alias or (rest and rest[0] != CALL and all(values)))
        return True

    def _note(self, node: nodes.NodeNG, role: Role, paths: Paths, **details: Any) -> None:
        if paths and None not in paths and paths[0] and paths[0].module not in sys.stdlib_module_names:
            self.outline.uses.setdefault(Use(role, paths, **details), []).append(position_of(node))

    def _note_the_uses_in(self, node: nodes.NodeNG) -> None:
        paths_of = self._expressions.paths_of
        match node:
            case nodes.Name():
                if node.name in self._imported or STAR in self._imported:
                    self._note(node, "name", paths_of(node))
            case nodes.Attribute():
                self._note(node, "attribute", paths_of(node))
            case nodes.Call():
                self._note_the_call(node)
            case nodes.AssignAttr():
                match paths_of(node.expr):
                    case [Path(module, (cls, *rest))] if module == HERE and rest in ([], [CALL]):
                        self._assigned.setdefault(cls, {}).setdefault(node.attrname, []).append(node)
                    case _:
                        self._note(node, "assignment", paths_of(node))
            case nodes.Import():
                for name, _ in node.names:
                    self._note(node, "import", (Path(name),))
            case nodes.ImportFrom():
                for name, _ in node.names:
                    self._note(node, "import", (Path(module_in(node), () if name == STAR else (name,)),))

    def _note_the_call(self, call: nodes.Call) -> None:
        paths_of, name = self._expressions.paths_of, last_name_of(call.func)
        if name in ("getattr", "import_module") and not any(
            p and CALL in p.steps[-1:] for p in paths_of(call)
        ):
            self._note(call, "attribute" if name == "getattr" else "import", paths_of(call))
        elif name == "partial" and call.args:
            given = _arguments(call.args[1:], call.keywords)
            self._note(call, "call", paths_of(call.args[0]), arguments=given._replace(has_more=True))
        elif None not in (paths := paths_of(call.func)):
            self._note(call, "call", paths, arguments=_arguments(call.args, call.keywords))

    def _note_the_class(self, cls: nodes.ClassDef) -> None:
        key, expressions = key_of(cls), self._expressions
        bases = (each.value if isinstance(each, nodes.Subscript) else each for each in cls.bases)
        members = {name: expressions.bound_by(each, name) for name, each in cls.locals.items()}
        for name, assignments in self._assigned.get(key, {}).items():
            members[name] = any_of([members.get(name, ()), expressions.bound_by(assignments, name)])
        if "dataclass" in (
            last_name_of(getattr(each, "func", each)) for each in getattr(cls.decorators, "nodes", ())
        ):
            members["__init__"] = OPAQUE
        paths: Paths = tuple(path for base in bases for path in expressions.paths_of(base))
        self.outline.classes[key] = ClassOutline(paths, members)
        if any(paths):
            self._note(cls, "subclass", (Path(HERE, (key,)),))
            for method in (each for each in cls.body if isinstance(each, nodes.FunctionDef)):
                if not method.name.startswith("__") and not decorators_of(method):
                    inherited = then((Path(HERE, (key, SUPER)),), method.name)
                    self._note(method, "override", inherited, parameters=_parameters(method.args)[1:])


def _arguments(positional: list[nodes.NodeNG], keywords: list[nodes.Keyword]) -> Arguments:
    count = next(
        (at for at, each in enumerate(positional) if isinstance(each, nodes.Starred)), len(positional)
    )
    names = [name for each in keywords for name in ([each.arg] if each.arg else _keys_of(each.value))]
    return Arguments(count, tuple(names), count < len(positional) or any(not each.arg for each in keywords))


def _keys_of(node: nodes.NodeNG) -> list[str]:
    """Those of a dictionary that is written out, here or for a name that is used nowhere else."""
    if isinstance(node, nodes.Name):
        scope, bindings = node.lookup(node.name)
        uses = (each for each in scope.nodes_of_class(nodes.Name) if each.name == node.name)
        is_written_out = len(bindings) == 1 and isinstance(bindings[0].parent, nodes.Assign)
        if not (is_written_out and all(isinstance(each.parent, nodes.Keyword) for each in uses)):
            return []
        node = bindings[0].parent.value
    if isinstance(node, nodes.Dict):
        return [key for each, _ in node.items if isinstance(key := constant_in(each), str)]
    is_a_dict = isinstance(node, nodes.Call) and last_name_of(node.func) == "dict"
    return [each.arg for each in node.keywords if each.arg] if is_a_dict else []


def _parameters(declared: nodes.Arguments) -> Parameters:
    positional = [*declared.posonlyargs, *declared.args]
    required = len(positional) - len(declared.defaults)
    found: list[tuple[str, int, str | None]] = [
        (each.name, Parameter.POSITIONAL_OR_KEYWORD, None if at < required else "...")
        for at, each in enumerate(positional)
    ]
    found += [(declared.vararg, Parameter.VAR_POSITIONAL, None)] if declared.vararg else []
    for each, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True):
        found.append((each.name, Parameter.KEYWORD_ONLY, default and "..."))
    return (*found, *([(declared.kwarg, Parameter.VAR_KEYWORD, None)] if declared.kwarg else []))
