"""What the tests on the way to an expression say of its class, by `isinstance` or a helper around that."""

from collections.abc import Iterator

from astroid import nodes

from matrix.scanning.flow import callee, conditions

_MOST_HELPERS_DEEP = 3


class Narrowing:
    def __init__(self, tree: nodes.Module, calls: list[nodes.Call]) -> None:
        self._tree = tree
        calls = [call for call in calls if type(call.func) is nodes.Name]
        self._asked = {
            subject for call in calls for subject, _ in self._claims(call, True, _MOST_HELPERS_DEEP)
        }

    def class_of(self, node: nodes.NodeNG) -> nodes.NodeNG | None:
        if (subject := _spelling(node)) not in self._asked:
            return None
        claims = (
            each for test, holds in conditions(node) for each in self._claims(test, holds, _MOST_HELPERS_DEEP)
        )
        return next((cls for about, cls in claims if about == subject), None)

    def _claims(self, test: nodes.NodeNG, holds: bool, depth: int) -> Iterator[tuple[str, nodes.NodeNG]]:
        match test:
            case nodes.Call(args=[subject, cls]) if holds and callee(test) == "isinstance":
                yield from ((text, cls) for text in filter(None, [_spelling(subject)]))
            case nodes.Call(func=nodes.Name(name=name), args=[subject]) if holds and depth:
                match self._tree.locals.get(name), _spelling(subject):
                    case [nodes.FunctionDef(body=[nodes.Return(value=value)]) as helper], str(text):
                        claims = self._claims(value, True, depth - 1)
                        yield from ((text, cls) for about, cls in claims if about in helper.argnames()[:1])
            case nodes.UnaryOp(op="not"):
                yield from self._claims(test.operand, not holds, depth)
            case nodes.BoolOp() if (test.op == "and") is holds:
                yield from (claim for each in test.values for claim in self._claims(each, holds, depth))


def _spelling(node: nodes.NodeNG) -> str | None:
    if isinstance(node, nodes.Attribute) and isinstance(node.expr, nodes.Name):
        return f"{node.expr.name}.{node.attrname}"
    return str(node.name) if isinstance(node, nodes.Name) else None
