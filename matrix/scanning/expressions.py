"""The paths that the expressions of one file stand for."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from astroid import nodes

from matrix.scanning.narrowing import Narrowing
from matrix.scanning.outline import CALL, HERE, OPAQUE, SUPER, Path, Paths
from matrix.scanning.trees import STAR, constant_in, decorators_of, imported_as, last_name_of

_MAX_STEPS, _MAX_CALLS, _MAX_PATHS = 8, 2, 6
_MOST_ASSIGNMENTS = 4  # a variable with more is a tensor on its way through the layers, and slow to follow


def key_of(cls: nodes.ClassDef) -> str:
    return f"{cls.name}:{cls.lineno}"


def any_of(some: Iterable[Paths]) -> Paths:
    paths = tuple(dict.fromkeys(chain.from_iterable(some)))
    return paths if len(paths) <= _MAX_PATHS else OPAQUE


def then(paths: Paths, step: str) -> Paths:
    return paths if paths is OPAQUE else tuple([path and _then(path, step) for path in paths])


@lru_cache(1 << 14)
def _then(path: Path, step: str) -> Path | None:
    """A path is followed only so far, since each further call makes it likelier that nobody can tell."""
    further = path.then(step)
    return further if len(further.steps) <= _MAX_STEPS and further.steps.count(CALL) <= _MAX_CALLS else None


class Expressions:
    def __init__(self, tree: nodes.Module, calls: list[nodes.Call]) -> None:
        self._narrowing = Narrowing(tree, calls)
        self._throughout: dict[tuple[nodes.NodeNG, str], Paths] = {}
        self._has_stars = STAR in tree.locals
        self._paths: dict[nodes.NodeNG, Paths] = {}
        self._bound: dict[tuple[nodes.NodeNG, str], Paths] = {}

    def paths_of(self, node: nodes.NodeNG) -> Paths:
        if (paths := self._paths.get(node)) is None:
            self._paths[node] = OPAQUE  # for one that depends on itself
            paths = self._paths[node] = self._follow(node)
        return paths

    def bound_by(self, bindings: Sequence[nodes.NodeNG], name: str) -> Paths:
        for binding in bindings:
            if (binding, name) not in self._bound:
                self._bound[binding, name] = OPAQUE
                self._bound[binding, name] = self._value_of(binding, name)
        if len(bindings) == 1:
            return self._bound[bindings[0], name]
        return any_of(self._bound[binding, name] for binding in bindings)

    def _follow(self, node: nodes.NodeNG) -> Paths:
        match node:
            case nodes.Name():
                return self._named(node, node.name)
            case nodes.Attribute() | nodes.AssignAttr():
                cls = self._narrowing.class_of(node.expr)
                return then(self._instances_of(cls) if cls else self.paths_of(node.expr), node.attrname)
            case nodes.Call():
                return self._result_of(node)
            case nodes.IfExp():
                return any_of(map(self.paths_of, (node.body, node.orelse)))
            case nodes.BoolOp(op="or"):
                return any_of(map(self.paths_of, node.values))
            case nodes.Const(value=None):
                return ()
        return OPAQUE

    def _named(self, place: nodes.NodeNG, name: str) -> Paths:
        """Where a name is bound only once, it means the same throughout a scope, which saves most lookups."""
        here = place.scope()
        if paths := self._throughout.get((here, name)):
            return paths
        own = here.locals.get(name, ()) if isinstance(here, nodes.FunctionDef) else None
        if own and len(own) > _MOST_ASSIGNMENTS:
            return OPAQUE
        if own and len(own) == 1 and (own[0].lineno or 0) < place.lineno:
            return self._throughout.setdefault((here, name), self.bound_by(own, name))
        scope, bindings = here.scope_lookup(place, name)
        if not bindings:
            return (Path(HERE, (name,)),) if self._has_stars else OPAQUE
        paths, is_only = self.bound_by(bindings, name), len(scope.locals.get(name, ())) == 1
        if is_only and (scope is here or name not in here.locals):
            self._throughout[here, name] = paths
        return paths

    def _result_of(self, call: nodes.Call) -> Paths:
        function, arguments = last_name_of(call.func), call.args
        if function not in ("super", "getattr", "import_module", "cast"):
            return then(self.paths_of(call.func), CALL)
        texts = [text if isinstance(text := constant_in(each), str) else None for each in arguments]
        match function, texts:
            case "super", _ if cls := _class_around(call):
                return (Path(HERE, (key_of(cls), SUPER)),)
            case "getattr", [_, str(name)]:
                return then(self.paths_of(arguments[0]), name)
            case "import_module", [str(name)] if not name.startswith("."):
                return (Path(name),)
            case "cast", [_, _]:
                return self._instances_of(arguments[0])
        return then(self.paths_of(call.func), CALL)

    def _value_of(self, binding: nodes.NodeNG, name: str) -> Paths:
        if isinstance(binding, (nodes.Import, nodes.ImportFrom)):
            return (Path(*imported_as(binding, name)),)
        if isinstance(binding, nodes.ClassDef):
            return (Path(HERE, (key_of(binding),)),)
        if not isinstance(binding, (nodes.AssignName, nodes.AssignAttr)):
            return OPAQUE
        match parent := binding.parent:
            case nodes.Arguments():
                return self._parameter(parent, binding)
            case nodes.Assign() | nodes.NamedExpr():
                return self.paths_of(parent.value)
            case nodes.AnnAssign():
                value = self.paths_of(parent.value) if parent.value else ()
                return value if value and None not in value else self._instances_of(parent.annotation)
            case nodes.Tuple(parent=nodes.Assign(value=nodes.Tuple(elts=values))):
                if len(values) == len(parent.elts):
                    return self.paths_of(values[parent.elts.index(binding)])
        return OPAQUE

    def _parameter(self, parameters: nodes.Arguments, name: nodes.AssignName) -> Paths:
        function = parameters.parent
        names = [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]
        if name not in names:
            return OPAQUE
        if isinstance(function.parent.scope(), nodes.ClassDef) and name is names[0]:
            decorators = decorators_of(function)
            if "staticmethod" not in decorators:
                cls = Path(HERE, (key_of(function.parent.scope()),))
                return (cls if "classmethod" in decorators or name.name == "cls" else cls.then(CALL),)
        hints = [
            *parameters.posonlyargs_annotations,
            *parameters.annotations,
            *parameters.kwonlyargs_annotations,
        ]
        hint = hints[names.index(name)] if len(hints) == len(names) else None
        return self._instances_of(hint) if hint else OPAQUE

    def _instances_of(self, hint: nodes.NodeNG) -> Paths:
        match hint:
            case nodes.Subscript() if last_name_of(hint.value) in ("Optional", "Union"):
                return self._instances_of(hint.slice)
            case nodes.Tuple():
                return any_of(map(self._instances_of, hint.elts))
            case nodes.BinOp():
                return any_of(map(self._instances_of, (hint.left, hint.right)))
            case nodes.Const(value=str(text)) if "[" not in re.sub(r"(Optional|Union)\[", "", text):
                names = (each.split(".") for each in re.findall(r"[\w.]+", text))
                return any_of(
                    then(tuple(path and path.then(*rest) for path in self._named(hint, first)), CALL)
                    for first, *rest in names
                    if [first, *rest][-1] not in ("Optional", "Union", "None")
                )
        return then(self.paths_of(hint), CALL)


def _class_around(node: nodes.NodeNG) -> nodes.ClassDef | None:
    return next((each for each in node.node_ancestors() if isinstance(each, nodes.ClassDef)), None)
