"""The tests in a script that only a test runner would call."""

import ast
import warnings
from fnmatch import fnmatch
from functools import cache

from matrix.spec.scenario import Scenario

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_FINDS_BY_NAME = {"globals", "locals", "vars", "dir", "getmembers", "modules", "eval", "Fire"}


@cache
def uncalled_tests(scenario: Scenario) -> tuple[str, ...]:
    """Empty if the script calls any of them itself, or might."""
    if (script := scenario.definition.program.main_file) is None:
        return ()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(scenario.bundle.files[script])
    except (SyntaxError, ValueError, RecursionError):  # perhaps a newer Python's
        return ()
    nodes = list(ast.walk(tree))
    used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    for_a_runner = "pytest" in used or any(fnmatch(script, name) for name in ("*test_*.py", "*_test.py"))
    tests = [node for node in tree.body if _is_a_test(node, for_a_runner)]
    names = tuple(node.name for node in tests if isinstance(node, (*_FUNCTIONS, ast.ClassDef)))
    return () if used & {*names, *_FINDS_BY_NAME} else names


def _is_a_test(node: ast.stmt, for_a_runner: bool) -> bool:
    """As pytest finds them. A training script's spare `test_model(model, loader)` is none."""
    if isinstance(node, ast.ClassDef):
        named = node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)
        return named and any(
            isinstance(item, _FUNCTIONS) and item.name.startswith("test") for item in node.body
        )
    if not (isinstance(node, _FUNCTIONS) and node.name.startswith("test_")):
        return False
    return for_a_runner or not (node.args.args or node.decorator_list)
