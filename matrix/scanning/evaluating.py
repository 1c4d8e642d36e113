"""Work out an expression for the target, by following its names and functions through the codebase."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from astroid import nodes

from matrix.scanning import values
from matrix.scanning.checks import told_by_the_arguments, unless_named_as_a_check
from matrix.scanning.codebase import Codebase, File, Module
from matrix.scanning.outline import Path
from matrix.scanning.releases import Release
from matrix.scanning.trees import STAR, decorators_of, imported_as, last_name_of, module_in, position_of
from matrix.scanning.values import FREE, UNDECIDED, Foreign, Items, Open, OtherVersion, TorchVersion, Truth

_MOST_CALLS_DEEP = 5
_HAVE_THE_VERSION = ("torch", "torch.version", "torch.torch_version")


class Frame(NamedTuple):
    """Where an expression is worked out: in a file, or in one call of a function."""

    file: File
    arguments: Mapping[nodes.AssignName, object]
    calls: tuple[nodes.NodeNG, ...]  # the functions that led here
    known: dict[nodes.NodeNG, object]  # each expression is worked out once


class _Function(NamedTuple):
    node: nodes.FunctionDef | nodes.Lambda
    file: File


class Evaluator:
    def __init__(
        self,
        codebase: Codebase,
        target: Release,
        tree_of: Callable[[File], nodes.Module | None],
        is_reached: Callable[[nodes.NodeNG, Frame], Truth],
    ) -> None:
        self._codebase, self._target, self._tree_of, self._is_reached = codebase, target, tree_of, is_reached
        self._globals: dict[tuple[File, str], object] = {}
        self._results: dict[object, object] = {}

    def truth_of(self, node: nodes.NodeNG, frame: Frame) -> Truth:
        match value := self.value_of(node, frame):
            case Open():
                return value
            case TorchVersion():
                return value.truth
            case Path():
                return self._is_something(value)
        return bool(value) if values.is_plain(value) else FREE

    def value_of(self, node: nodes.NodeNG, frame: Frame) -> object:
        if node not in frame.known:
            frame.known[node] = FREE  # for one that depends on itself
            frame.known[node] = self._work_out(node, frame)
        return frame.known[node]

    def _work_out(self, node: nodes.NodeNG, frame: Frame) -> object:
        match node:
            case nodes.Const():
                return node.value
            case nodes.Name(name="TYPE_CHECKING") | nodes.Attribute(attrname="TYPE_CHECKING"):
                return False
            case nodes.Name():
                return unless_named_as_a_check(self._named(node, frame), node.name)
            case nodes.Attribute():
                return unless_named_as_a_check(self._attribute_in(node, frame), node.attrname)
            case nodes.Call():
                return self._result_of(node, frame)
            case nodes.NamedExpr() | nodes.Starred():
                return self.value_of(node.value, frame)
            case nodes.Tuple() | nodes.List():
                return Items(tuple(self.value_of(each, frame) for each in node.elts))
            case nodes.UnaryOp(op="not"):
                return values.negated(self.truth_of(node.operand, frame))
            case nodes.BoolOp():
                truths = [self.truth_of(each, frame) for each in node.values]
                if node.op == "and":
                    return values.all_of(truths)
                return values.negated(values.all_of(list(map(values.negated, truths))))
            case nodes.Compare():
                return self._comparison(node, frame)
            case nodes.IfExp():
                test = self.truth_of(node.test, frame)
                sides = [
                    each for each, when in ((node.body, True), (node.orelse, False)) if test is not (not when)
                ]
                return self._chosen([(self.value_of(each, frame), test) for each in sides])
            case nodes.Subscript():
                return self._item_of(self.value_of(node.value, frame), node.slice)
            case nodes.ListComp() | nodes.GeneratorExp():
                source = self.value_of(node.generators[0].iter, frame)
                return source if isinstance(source, TorchVersion) else values.unknown_from(source)
            case nodes.Lambda():
                return _Function(node, frame.file)
            case nodes.BinOp() | nodes.JoinedStr() | nodes.FormattedValue():
                return values.unknown_from(*(self.value_of(each, frame) for each in node.get_children()))
        return FREE

    def is_missing(self, value: object) -> bool:
        return isinstance(value, Path) and self._target.facts(value).state == "missing"

    def imported(self, module: str, steps: tuple[str, ...], frame: Frame) -> object:
        value: object = Path(module) if Path(module).is_torchs else self._codebase.find(module, frame.file)
        for step in steps:
            value = self._attribute(value or Foreign(module), step, frame)
        return Foreign(module) if value is None and not steps else value

    def _is_something(self, path: Path) -> Truth:
        """A module, a class or a function is. A setting of torch's may be anything."""
        facts = self._target.facts(path)
        return UNDECIDED if facts.state == "missing" or facts.why else True if facts.home else FREE

    def _named(self, node: nodes.Name, frame: Frame) -> object:
        scope, bindings = node.lookup(node.name)
        if not bindings or scope.root() is not node.root():
            scope = node.root()
        if isinstance(scope, nodes.Module) and node.frame() is not scope:
            return self._global(frame.file, node.name)
        return self._bound(scope, node.name, frame, node)

    def _global(self, file: File, name: str) -> object:
        if (file, name) not in self._globals and (tree := self._tree_of(file)):
            self._globals[file, name] = FREE  # for a circle
            self._globals[file, name] = self._bound(tree, name, frame_of(file))
        return self._globals.get((file, name), FREE)

    def _bound(self, scope: nodes.NodeNG, name: str, frame: Frame, use: nodes.Name | None = None) -> object:
        """Go through the bindings in order. One that is surely reached does away with those before it."""
        possible: list[tuple[object, Truth]] = []
        for binding in sorted(scope.locals.get(name, ()), key=lambda each: each.lineno or 0):
            if binding.parent.frame() is not scope:  # some function sets it, at some time
                possible.append((self._value_bound(binding, name, frame), FREE))
            elif use and not _comes_before(binding, use):
                is_in_a_loop = any(
                    isinstance(each, (nodes.For, nodes.While)) for each in binding.node_ancestors()
                )
                possible += [(FREE, FREE)] if is_in_a_loop else []
            elif (reached := self._is_reached(binding, frame)) is not False:
                earlier = [] if reached is True else possible
                possible = [*earlier, (self._value_bound(binding, name, frame), reached)]
        if possible or name in scope.locals:
            value, (first, *others) = self._chosen(possible), scope.locals[name]
            is_a_version = values.numbers_in(value) and value != 0
            return FREE if _is_a_setting(first) and not others and not is_a_version else value
        stars = (self.imported(module_in(each), (name,), frame) for each in scope.locals.get(STAR, ()))
        return next((each for each in stars if each is not FREE and not self.is_missing(each)), FREE)

    def _chosen(self, possible: list[tuple[object, Truth]]) -> object:
        value = values.either([value for value, _ in possible])
        return UNDECIDED if value is FREE and any(when is UNDECIDED for _, when in possible) else value

    def _value_bound(self, binding: nodes.NodeNG, name: str, frame: Frame) -> object:
        if isinstance(binding, (nodes.Import, nodes.ImportFrom)):
            return self.imported(*imported_as(binding, name), frame)
        if isinstance(binding, nodes.FunctionDef):
            return _Function(binding, frame.file)
        match parent := binding.parent:
            case nodes.Assign() | nodes.AnnAssign() | nodes.NamedExpr() if parent.value:
                return self.value_of(parent.value, frame)
            case nodes.Tuple(parent=nodes.Assign(value=whole)):
                value = self.value_of(whole, frame)
                is_whole = isinstance(value, TorchVersion) and value.is_text  # as in `found, version = …`
                return value if is_whole else self._item_of(value, nodes.Const(parent.elts.index(binding)))
        return frame.arguments.get(binding, FREE)

    def _attribute_in(self, node: nodes.Attribute, frame: Frame) -> object:
        cls = next((each for each in node.node_ancestors() if isinstance(each, nodes.ClassDef)), None)
        if not (cls and last_name_of(node.expr) in ("self", "cls") and isinstance(node.expr, nodes.Name)):
            return self._attribute(self.value_of(node.expr, frame), node.attrname, frame)
        found = []
        assigned = (each for each in cls.nodes_of_class(nodes.AssignAttr) if each.attrname == node.attrname)
        for binding in (*assigned, *cls.locals.get(node.attrname, ())):
            value = FREE if _is_a_setting(binding) else self._value_bound(binding, node.attrname, frame)
            if isinstance(value, _Function) and any("property" in each for each in decorators_of(binding)):
                value = self._returned_by(value, [], {}, frame)
            found.append(value)
        return values.either(found)

    def _attribute(self, owner: object, name: str, frame: Frame) -> object:
        match owner:
            case Path():
                is_the_version = name == "__version__" and owner.dotted in _HAVE_THE_VERSION
                return TorchVersion(self._target.numbers) if is_the_version else owner.then(name)
            case TorchVersion() | OtherVersion():
                return owner.attribute(name)
            case Module():
                file = self._codebase.file_of(owner)
                value = self._global(file, name) if file else FREE
                return owner.child(name) if value is FREE and self._codebase.has(owner.child(name)) else value
            case Foreign():
                return Foreign(name)
        return values.unknown_from(owner)

    def _item_of(self, whole: object, index: nodes.NodeNG) -> object:
        bounds = (index.lower, index.upper, index.step) if isinstance(index, nodes.Slice) else (index,)
        numbers = [each and getattr(each, "value", "") for each in bounds]
        if all(each is None or type(each) is int for each in numbers):
            part = slice(*numbers) if len(numbers) > 1 else slice(numbers[0], (numbers[0] or 0) + 1)
            if isinstance(whole, TorchVersion) and not whole.is_text:
                return TorchVersion(whole.numbers[part], False, UNDECIDED)
            if isinstance(whole, Items) and (items := whole.values[part]):
                return Items(items) if len(numbers) > 1 else items[0]
        is_asked = isinstance(whole, TorchVersion) and isinstance(index.parent, nodes.Subscript)
        return (
            whole if is_asked and isinstance(index.parent.value, nodes.Call) else values.unknown_from(whole)
        )

    def _comparison(self, node: nodes.Compare, frame: Frame) -> Truth:
        truths, left = [], self.value_of(node.left, frame)
        for sign, operand in node.ops:
            right = self.value_of(operand, frame)
            if isinstance(left, Path) and right is None:
                is_there = self._is_something(left)
                truths.append(values.negated(is_there) if sign in ("is", "==") else is_there)
            else:
                is_inside = sign.endswith("in") and isinstance(right, Path)  # such as its __dict__
                truths.append(UNDECIDED if is_inside else values.compared(left, sign, right))
            left = right
        return values.all_of(truths)

    def _result_of(self, call: nodes.Call, frame: Frame) -> object:
        name = last_name_of(call.func)
        given = [self.value_of(each, frame) for each in call.args]
        keywords = {each.arg: self.value_of(each.value, frame) for each in call.keywords}
        if (told := told_by_the_arguments(name, [*given, *keywords.values()], self._target)) is not FREE:
            return told
        function = self.value_of(call.func, frame)
        sign = self.value_of(call.func.slice, frame) if isinstance(call.func, nodes.Subscript) else function
        if (sign := getattr(sign, "name", sign)) in values.COMPARISONS and len(given) == 2:
            return values.compared(given[0], str(sign), given[1])
        if isinstance(function, TorchVersion):  # one of its methods
            return function.method(name, given)
        result: object = FREE
        if isinstance(function, _Function):
            result = self._returned_by(function, given, keywords, frame)
            if not isinstance(result, (Open, Items)):
                return result
        versions = [each for each in given if values.numbers_in(each)]
        if len(versions) == 1 and name != "isinstance":  # it is put into another form
            numbers = values.numbers_in(versions[0]) or ()
            if values.depends_on_torch(versions[0]):
                return TorchVersion(numbers, name in ("str", "join"), UNDECIDED)
            if result is not UNDECIDED and unless_named_as_a_check(FREE, name) is FREE:
                return OtherVersion(numbers)
        if name == "bool" and given:
            return self.truth_of(call.args[0], frame)
        parts = [] if name == "isinstance" else [result, function, *given, *keywords.values()]
        return result if isinstance(result, Items) else values.unknown_from(*parts)

    def _returned_by(
        self, function: _Function, given: list[object], keywords: Mapping[str, object], frame: Frame
    ) -> object:
        if function.node in frame.calls or len(frame.calls) >= _MOST_CALLS_DEEP:
            return FREE
        key = function.file, position_of(function.node), *given, *keywords.items()
        if key not in self._results:
            inner = Frame(function.file, {}, (*frame.calls, function.node), {})
            self._results[key] = self._call(function.node, given, keywords, inner)
        return self._results[key]

    def _call(
        self, node: nodes.NodeNG, given: list[object], keywords: Mapping[str, object], inner: Frame
    ) -> object:
        declared = node.args
        names = [each for each in (*declared.posonlyargs, *declared.args) if each.name not in ("self", "cls")]
        defaults = [*zip(names[::-1], declared.defaults[::-1], strict=False)]
        defaults += zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
        arguments = {name: self.value_of(default, inner) for name, default in defaults if default}
        arguments |= dict(zip(names, given, strict=False))
        arguments |= {
            each: keywords[each.name] for each in (*names, *declared.kwonlyargs) if each.name in keywords
        }
        inner = inner._replace(arguments=arguments)
        if not isinstance(node, nodes.FunctionDef):
            return self.value_of(node.body, inner)
        returns = node.nodes_of_class(nodes.Return, skip_klass=(nodes.FunctionDef, nodes.Lambda))
        possible = [(each, when) for each in returns if (when := self._is_reached(each, inner)) is not False]
        return self._chosen(
            [(each.value and self.value_of(each.value, inner), when) for each, when in possible]
        )


def frame_of(file: File) -> Frame:
    return Frame(file, {}, (), {})


def _is_a_setting(binding: nodes.NodeNG) -> bool:
    """Whoever wrote `EVALUATE = False` may change it, so it guards nothing."""
    return isinstance(getattr(binding.parent, "value", None), nodes.Const)


def _comes_before(binding: nodes.NodeNG, use: nodes.NodeNG) -> bool:
    """An assignment binds once its value is worked out."""
    if isinstance(binding.parent, nodes.Arguments):
        return True
    last = getattr(binding.parent, "value", None) or binding
    return position_of(last)[:2] < position_of(use)[:2] and not last.parent_of(use)
