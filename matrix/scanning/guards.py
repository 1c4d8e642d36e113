"""Whether the target can get to a use, and whether anything would catch its error."""

import functools
import re
from collections.abc import Iterator

from astroid import nodes

from matrix.scanning import values
from matrix.scanning.codebase import Codebase, File, module_of
from matrix.scanning.comparing import Trouble
from matrix.scanning.evaluating import Evaluator, Frame
from matrix.scanning.outline import Path
from matrix.scanning.releases import Release
from matrix.scanning.trees import (
    STAR,
    Position,
    Unreadable,
    constant_in,
    decorators_of,
    last_name_of,
    module_in,
    node_at,
    parse,
)
from matrix.scanning.values import FREE, UNDECIDED, Truth

_ANY_ERROR = {"Exception", "BaseException"}
_OF_AN_IMPORT = {"ImportError", "ModuleNotFoundError"}
_OF_A_CHANGE = {*_ANY_ERROR, *_OF_AN_IMPORT, "AttributeError", "TypeError"}
_HARMLESS = {"staticmethod", "classmethod", "contextmanager", "no_type_check", ""}  # they call nothing
_TREES_KEPT, _MOST_REFERRERS, _MOST_CALLERS_DEEP = 100, 8, 4
_Condition = tuple[nodes.NodeNG, bool]  # a test or a handler, and whether it must hold or be entered


class Guards:
    def __init__(self, codebase: Codebase, target: Release) -> None:
        self._codebase = codebase
        self._tree_of = functools.lru_cache(_TREES_KEPT)(_tree_of)
        self._evaluator = Evaluator(codebase, target, self._tree_of, self._is_reached)
        self._mentioning = functools.cache(self._files_that_mention)
        self._texts = functools.lru_cache(1)(
            lambda package: [(f, f.read()) for f in codebase.packages[package]]
        )

    def let_through(self, file: File, position: Position, trouble: Trouble) -> bool:
        tree = self._tree_of(file)
        assert tree
        node = node_at(tree, position)
        is_an_import = isinstance(node, (nodes.Import, nodes.ImportFrom)) or "import_module" in _callee(node)
        errors = {
            "removed": _OF_AN_IMPORT if is_an_import else {"AttributeError"},
            "signature": {"TypeError"},
        }
        catchers = errors.get(trouble.kind, {*_OF_A_CHANGE, "UnpicklingError"}) | _ANY_ERROR
        return self._is_open(node, file, catchers, trouble.about, _MOST_CALLERS_DEEP)

    def _is_open(
        self, node: nodes.NodeNG, file: File, catchers: set[str], about: tuple[str, ...], depth: int
    ) -> bool:
        if _is_caught(node, catchers) or _is_only_a_hint(node):
            return False
        for part in (
            node,
            *(each for each in node.node_ancestors() if isinstance(each, nodes.Lambda | nodes.FunctionDef)),
        ):
            for test, wanted in _conditions(part):
                truth = self._truth_of(test, wanted, Frame(file))
                asks_for_it = truth is FREE and any(
                    constant_in(c) in about for c in test.nodes_of_class(nodes.Const)
                )
                if (
                    truth is False
                    or truth is UNDECIDED
                    or (asks_for_it and not isinstance(test, nodes.ExceptHandler))
                ):
                    return False
        # A function, class or module that is only used behind guards is behind them too.
        for holder in _holders(node) if depth else ():
            referrers = self._referrers(holder, file)
            further = catchers if holder is node.frame() else set()
            if referrers and not any(self._is_open(*each, further, about, depth - 1) for each in referrers):
                return False
        return True

    def _is_reached(self, node: nodes.NodeNG, frame: Frame) -> Truth:
        """Once its function or module has begun."""
        return values.all_of(
            [self._truth_of(test, wanted, frame) for test, wanted in _conditions(node, True)]
        )

    def _truth_of(self, test: nodes.NodeNG, wanted: bool, frame: Frame) -> Truth:
        if test.is_statement:
            truth = self._fails(test, frame)
        else:
            truth = self._evaluator.truth_of(test, frame)
        return truth if wanted else values.negated(truth)

    def _fails(self, statement: nodes.NodeNG, frame: Frame) -> Truth:
        """Whether a statement raises for want of a name, or for a handler, whether its `try` does."""
        if isinstance(statement, (nodes.For, nodes.While)):
            return FREE
        if isinstance(statement, nodes.ExceptHandler):
            if not _caught_by(statement) & _OF_A_CHANGE:
                return FREE
            truths = [self._fails(each, frame) for each in statement.parent.body]
            speaks_of_torch = any(self._names_in(each, frame) for each in statement.parent.body)
            fails = values.negated(values.all_of(list(map(values.negated, truths))))
            return fails if speaks_of_torch or fails is True else FREE
        if any(map(self._evaluator.is_missing, self._names_in(statement, frame))):
            return True
        imports = statement.nodes_of_class((nodes.Import, nodes.ImportFrom))
        return (
            FREE
            if any(not Path(module).is_torchs for each in imports for module, _ in _imports(each))
            else False
        )

    def _names_in(self, statement: nodes.NodeNG, frame: Frame) -> list[object]:
        """What it takes from torch, in any case."""
        found: list[object] = []
        kinds, skipped = (
            (nodes.Import, nodes.ImportFrom, nodes.Attribute),
            (nodes.If, nodes.FunctionDef, nodes.Try),
        )
        for node in (
            () if isinstance(statement, skipped) else statement.nodes_of_class(kinds, skip_klass=skipped)
        ):
            if isinstance(node, nodes.Attribute):
                found.append(self._evaluator.value_of(node, frame))
            else:
                found += [Path(module, steps) for module, steps in _imports(node) if Path(module).is_torchs]
        return [each for each in found if isinstance(each, Path) or values.depends_on_torch(each)]

    def _referrers(self, holder: nodes.NodeNG, file: File) -> list[tuple[nodes.NodeNG, File]]:
        """The places in its package that may use it. Empty if there are too many, or callers out of sight."""
        is_a_module = isinstance(holder, nodes.Module)
        name = module_of(file).stem.rpartition("/")[2] if is_a_module else holder.name
        files = self._mentioning(file.package, name) if name and not name.startswith("__") else []
        if len(files) > _MOST_REFERRERS or (not is_a_module and set(decorators_of(holder)) - _HARMLESS):
            return []
        found = []
        for other, tree in ((each, self._tree_of(each)) for each in files):
            kinds = (nodes.Import, nodes.ImportFrom) if is_a_module else (nodes.Name, nodes.Attribute)
            for node in tree.nodes_of_class(kinds) if tree else ():
                if is_a_module:
                    dotted = (".".join([module, *steps]) for module, steps in _imports(node))
                    found += [(node, other)] if any(name in each.split(".") for each in dotted) else []
                elif last_name_of(node) == name and not holder.parent_of(node):
                    found.append((node, other))
        return found

    def _files_that_mention(self, package: str | None, name: str) -> list[File]:
        word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
        return [file for file, text in self._texts(package) if name.encode() in text and word.search(text)]


def _tree_of(file: File) -> nodes.Module | None:
    try:
        return parse(file)
    except Unreadable:
        return None


def _callee(node: nodes.NodeNG) -> str:
    return last_name_of(node.func) if isinstance(node, nodes.Call) else ""


def _imports(node: nodes.Import | nodes.ImportFrom) -> list[tuple[str, tuple[str, ...]]]:
    if isinstance(node, nodes.Import):
        return [(name, ()) for name, _ in node.names]
    return [(module_in(node), () if name == STAR else (name,)) for name, _ in node.names]


def _way_up(node: nodes.NodeNG) -> Iterator[tuple[nodes.NodeNG, nodes.NodeNG]]:
    """Yield each node around it with the child that leads to it, as far as they run at one time."""
    while (parent := node.parent) is not None:
        yield parent, node
        is_deferred = isinstance(parent, nodes.FunctionDef) and node in parent.body
        if is_deferred or (isinstance(parent, nodes.Lambda) and node is parent.body):
            return
        node = parent


def _holders(node: nodes.NodeNG) -> list[nodes.NodeNG]:
    """The function that must be called for it to run, its class, and its module."""
    last = [parent for parent, _ in _way_up(node)][-1]
    around = (each for each in (last, *last.node_ancestors()))
    return [each for each in around if isinstance(each, (nodes.FunctionDef, nodes.ClassDef, nodes.Module))]


def _conditions(node: nodes.NodeNG, is_asked_for_sure: bool = False) -> Iterator[_Condition]:
    """`is_asked_for_sure`: also name the loops and the statements that may keep it from being reached."""
    for parent, child in _way_up(node):
        field, siblings = parent.locate_child(child) if child.is_statement else ("", ())
        match parent:
            case nodes.If() | nodes.IfExp() if child is not parent.test:
                yield parent.test, field == "body" or child is parent.body
            case nodes.BoolOp():
                yield from (
                    (each, parent.op == "and") for each in parent.values[: parent.values.index(child)]
                )
            case nodes.ExceptHandler() if field == "body":
                yield parent, True
            case nodes.Try() if field == "orelse":
                yield from ((each, False) for each in parent.handlers)
            case nodes.For() | nodes.While() if field and is_asked_for_sure:
                yield parent, True
        if field and field != "handlers" and isinstance(siblings, list):
            for earlier in siblings[: siblings.index(child)]:
                yield from _to_get_past(earlier)
                if isinstance(parent, nodes.Try) and field == "body" and parent.handlers:
                    yield earlier, False
            if isinstance(parent, nodes.Try) and field == "body" and is_asked_for_sure:
                yield child, False


def _to_get_past(statement: nodes.NodeNG) -> Iterator[_Condition]:
    if isinstance(statement, nodes.Assert):
        yield statement.test, True
    elif isinstance(statement, nodes.If):
        if _leaves(statement.body):
            yield statement.test, False
            yield from (each for other in statement.orelse for each in _to_get_past(other))
        elif _leaves(statement.orelse):
            yield statement.test, True


def _leaves(body: list[nodes.NodeNG]) -> bool:
    last = body[-1] if body else None
    exits = isinstance(last, nodes.Expr) and _callee(last.value) in ("exit", "skip")
    return exits or isinstance(last, (nodes.Return, nodes.Raise, nodes.Continue, nodes.Break))


def _caught_by(handler: nodes.ExceptHandler) -> set[str]:
    return (
        set(map(last_name_of, getattr(handler.type, "elts", [handler.type]))) if handler.type else _ANY_ERROR
    )


def _is_caught(node: nodes.NodeNG, catchers: set[str]) -> bool:
    """A handler that raises in its turn only puts the break into other words."""
    for parent, child in _way_up(node):
        if isinstance(parent, nodes.Try) and child in parent.body:
            handler = next((each for each in parent.handlers if _caught_by(each) & catchers), None)
            if handler and not isinstance(handler.body[-1], nodes.Raise):
                return True
        elif isinstance(parent, nodes.With) and child in parent.body:
            calls = (
                each for each, _ in parent.items if _callee(each) in ("suppress", "raises", "assertRaises")
            )
            if any(last_name_of(error) in catchers for call in calls for error in call.args):
                return True
    return False


def _is_only_a_hint(node: nodes.NodeNG) -> bool:
    """Whether it is in an annotation that Python never works out."""
    is_lazy = "annotations" in node.root().future_imports
    for parent, child in _way_up(node):
        if isinstance(parent, nodes.AnnAssign) and child is parent.annotation:
            return is_lazy or isinstance(parent.frame(), nodes.FunctionDef)
        if isinstance(parent, nodes.Arguments) and child not in (*parent.defaults, *parent.kw_defaults):
            return is_lazy
        if isinstance(parent, nodes.FunctionDef) and child is parent.returns:
            return is_lazy
    return False
