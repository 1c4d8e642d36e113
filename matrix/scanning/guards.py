"""Whether the target can get to a use, and whether anything would catch its error."""

import functools
import re

from astroid import nodes

from matrix.scanning import values
from matrix.scanning.codebase import Codebase, File, module_of
from matrix.scanning.comparing import Trouble
from matrix.scanning.evaluating import Evaluator, Frame, frame_of
from matrix.scanning.flow import (
    ANY_ERROR,
    OF_A_CHANGE,
    OF_AN_IMPORT,
    callee,
    caught_by,
    conditions,
    is_caught,
    is_only_a_hint,
    way_up,
)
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

_HARMLESS = {"staticmethod", "classmethod", "contextmanager", "no_type_check", ""}  # they call nothing
_IMPORTS, _FUNCTIONS = (nodes.Import, nodes.ImportFrom), (nodes.FunctionDef, nodes.Lambda)
_SOMETIMES = (nodes.If, nodes.Try, *_FUNCTIONS)  # what they hold may not run
_TREES_KEPT, _MOST_REFERRERS, _MOST_CALLERS_DEEP = 100, 8, 4


class Guards:
    def __init__(self, codebase: Codebase, target: Release) -> None:
        self._codebase = codebase
        self._tree_of = functools.lru_cache(_TREES_KEPT)(_tree_of)
        self._evaluator = Evaluator(codebase, target, self._tree_of, self._is_reached)
        self._frame_of = functools.lru_cache(_MOST_REFERRERS)(frame_of)
        self._mentioning = functools.cache(self._files_that_mention)
        self._texts = functools.lru_cache(1)(
            lambda package: [(f, f.read()) for f in codebase.packages[package]]
        )

    def let_through(self, file: File, position: Position, trouble: Trouble) -> bool:
        tree = self._tree_of(file)
        assert tree
        node = node_at(tree, position)
        catchers = {*OF_A_CHANGE, "UnpicklingError"} if trouble.error is None else {trouble.error}
        catchers |= ANY_ERROR | (OF_AN_IMPORT if trouble.error == "ModuleNotFoundError" else set())
        return self._is_open(node, file, catchers, trouble.about, _MOST_CALLERS_DEEP)

    def _is_open(
        self, node: nodes.NodeNG, file: File, catchers: set[str], about: tuple[str, ...], depth: int
    ) -> bool:
        if is_caught(node, catchers) or is_only_a_hint(node):
            return False
        functions = (each for each in node.node_ancestors() if isinstance(each, _FUNCTIONS))
        for test, wanted in (each for part in (node, *functions) for each in conditions(part)):
            truth = self._truth_of(test, wanted, self._frame_of(file))
            if truth is False or truth is UNDECIDED or (truth is FREE and _asks_for_it(test, node, about)):
                return False
        # A function, class or module that is only used behind guards is behind them too.
        for holder in _holders(node) if depth else ():
            referrers = self._referrers(holder, file)
            # A catch-all around a call, as of `main()`, is not there for this use.
            further = catchers - ANY_ERROR if holder is node.frame() else set()
            if referrers and not any(self._is_open(*each, further, about, depth - 1) for each in referrers):
                return False
        return True

    def _is_reached(self, node: nodes.NodeNG, frame: Frame) -> Truth:
        """Once its function or module has begun."""
        return values.all_of([self._truth_of(test, wanted, frame) for test, wanted in conditions(node, True)])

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
            if not caught_by(statement) & OF_A_CHANGE:
                return FREE
            truths = [self._fails(each, frame) for each in statement.parent.body]
            fails = values.negated(values.all_of(list(map(values.negated, truths))))
            if fails is not False or any(self._names_in(each, frame) for each in statement.parent.body):
                return fails
            # It tries something of an object that we do not know, which may well be torch's.
            return UNDECIDED if caught_by(statement) & {"AttributeError", "TypeError"} else FREE
        if any(map(self._evaluator.is_missing, self._names_in(statement, frame))):
            return True
        imports = statement.nodes_of_class(_IMPORTS)
        modules = (module for each in imports for module, _ in _imports(each))
        return False if all(Path(module).is_torchs for module in modules) else FREE

    def _names_in(self, statement: nodes.NodeNG, frame: Frame) -> list[object]:
        """What it takes from torch, in any case."""
        found: list[object] = []
        if isinstance(statement, _SOMETIMES):
            return found
        for node in statement.nodes_of_class((*_IMPORTS, nodes.Attribute), skip_klass=_SOMETIMES):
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
            kinds = _IMPORTS if is_a_module else (nodes.Name, nodes.Attribute)
            for node in tree.nodes_of_class(kinds) if tree else ():
                if is_a_module:
                    dotted = (".".join([module, *steps]) for module, steps in _imports(node))
                    found += [(node, other)] if any(name in each.split(".") for each in dotted) else []
                elif last_name_of(node) == name and not holder.parent_of(node):
                    found.append((node, other))
        # A package that imports its modules lazily, by their names, shows that only to type checkers.
        tests = (test for node, _ in found for test, wanted in conditions(node) if wanted)
        return [] if any(last_name_of(test) == "TYPE_CHECKING" for test in tests) else found

    def _files_that_mention(self, package: str | None, name: str) -> list[File]:
        word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
        return [file for file, text in self._texts(package) if name.encode() in text and word.search(text)]


def _tree_of(file: File) -> nodes.Module | None:
    try:
        return parse(file)[0]
    except Unreadable:
        return None


def _asks_for_it(test: nodes.NodeNG, use: nodes.NodeNG, about: tuple[str, ...]) -> bool:
    """Whether a test names what is at stake, or asks the very object what it has."""
    if test.is_statement:
        return False
    owner = use.expr.as_string() if isinstance(use, nodes.Attribute) else None
    asked = (
        call.args[0] for call in test.nodes_of_class(nodes.Call) if callee(call) == "hasattr" and call.args
    )
    is_named = any(constant_in(each) in about for each in test.nodes_of_class(nodes.Const))
    return is_named or any(isinstance(each, nodes.Name) and each.name == owner for each in asked)


def _imports(node: nodes.Import | nodes.ImportFrom) -> list[tuple[str, tuple[str, ...]]]:
    if isinstance(node, nodes.Import):
        return [(name, ()) for name, _ in node.names]
    return [(module_in(node), () if name == STAR else (name,)) for name, _ in node.names]


def _holders(node: nodes.NodeNG) -> list[nodes.NodeNG]:
    """The function that must be called for it to run, its class, and its module."""
    last = [parent for parent, _ in way_up(node)][-1]
    around = (each for each in (last, *last.node_ancestors()))
    return [each for each in around if isinstance(each, (nodes.FunctionDef, nodes.ClassDef, nodes.Module))]
