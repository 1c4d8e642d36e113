"""What stands between the start of a function and one of its nodes, going by the syntax alone."""

from collections.abc import Iterator

from astroid import nodes

from matrix.scanning.trees import last_name_of

ANY_ERROR = {"Exception", "BaseException"}
OF_AN_IMPORT = {"ImportError", "ModuleNotFoundError"}
OF_A_CHANGE = {*ANY_ERROR, *OF_AN_IMPORT, "AttributeError", "TypeError"}
_Condition = tuple[
    nodes.NodeNG, bool
]  # a test and whether it must hold, or a statement and whether it must fail


def callee(node: nodes.NodeNG) -> str:
    return last_name_of(node.func) if isinstance(node, nodes.Call) else ""


def way_up(node: nodes.NodeNG) -> Iterator[tuple[nodes.NodeNG, nodes.NodeNG]]:
    """Yield each node around it with the child that leads to it, as far as they run at one time."""
    while (parent := node.parent) is not None:
        yield parent, node
        is_deferred = isinstance(parent, nodes.FunctionDef) and node in parent.body
        if is_deferred or (isinstance(parent, nodes.Lambda) and node is parent.body):
            return
        node = parent


def conditions(node: nodes.NodeNG, is_asked_for_sure: bool = False) -> Iterator[_Condition]:
    """`is_asked_for_sure`: also name the loops and the statements that may keep it from being reached."""
    for parent, child in way_up(node):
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
                if isinstance(parent, nodes.Try) and field == "body" and is_caught(earlier, OF_A_CHANGE):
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
    exits = isinstance(last, nodes.Expr) and callee(last.value) in ("exit", "skip")
    return exits or isinstance(last, (nodes.Return, nodes.Raise, nodes.Continue, nodes.Break))


def caught_by(handler: nodes.ExceptHandler) -> set[str]:
    return (
        set(map(last_name_of, getattr(handler.type, "elts", [handler.type]))) if handler.type else ANY_ERROR
    )


def is_caught(node: nodes.NodeNG, catchers: set[str]) -> bool:
    for parent, child in way_up(node):
        if isinstance(parent, nodes.Try) and child in parent.body:
            handler = next((each for each in parent.handlers if caught_by(each) & catchers), None)
            if handler and not _passes_it_on(handler, node):
                return True
        elif isinstance(parent, nodes.With) and child in parent.body:
            calls = (
                each for each, _ in parent.items if callee(each) in ("suppress", "raises", "assertRaises")
            )
            if any(last_name_of(error) in catchers for call in calls for error in call.args):
                return True
            if "UnpicklingError" in catchers and any(
                callee(each) == "safe_globals" for each, _ in parent.items
            ):
                return True
    return False


def is_only_a_hint(node: nodes.NodeNG) -> bool:
    """Whether it is in an annotation that Python never works out."""
    is_lazy = "annotations" in node.root().future_imports
    for parent, child in way_up(node):
        if isinstance(parent, nodes.AnnAssign) and child is parent.annotation:
            return is_lazy or isinstance(parent.frame(), nodes.FunctionDef)
        if isinstance(parent, nodes.Arguments) and child not in (*parent.defaults, *parent.kw_defaults):
            return is_lazy
        if isinstance(parent, nodes.FunctionDef) and child is parent.returns:
            return is_lazy
    return False


def _passes_it_on(handler: nodes.ExceptHandler, use: nodes.NodeNG) -> bool:
    """Whether it raises or exits, or takes any error at all only to hand it to someone else."""
    if isinstance(last := handler.body[-1], nodes.Raise) or callee(getattr(last, "value", last)) == "exit":
        return True
    names = (
        each for each in handler.nodes_of_class(nodes.Name) if handler.name and each.name == handler.name.name
    )
    holders = (nodes.Assign, nodes.Return, nodes.Tuple)
    is_kept = any(
        isinstance(n.parent, holders) or callee(n.parent) in ("put", "set_exception") for n in names
    )
    return is_kept and caught_by(handler) <= ANY_ERROR and isinstance(use.frame(), nodes.FunctionDef)
