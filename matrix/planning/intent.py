"""What a script's source says that it means to do, against which to hold a run that did nothing."""

import ast
import re
import warnings
from fnmatch import fnmatch
from functools import cache

from matrix.spec.scenario import Scenario

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NEEDS_A_GROUP = re.compile(
    r"init_(process_group|device_mesh|distributed)|DeviceMesh|all_(reduce|gather|to_all)\w*|reduce_scatter\w*"
    r"|DDP|FSDP|\w*(Distributed|Sharded)DataParallel|fully_shard|distribute_tensor|with_comms"
    r"|Fabric|Accelerator|Trainer"
)
_STARTERS = {"spawn", "start_processes", "Process"}
_RANK_VARIABLES = {"RANK", "LOCAL_RANK"}
_FINDS_BY_NAME = {"globals", "locals", "vars", "dir", "getmembers", "modules", "eval", "Fire"}


@cache
def means_a_group(scenario: Scenario) -> bool:
    return not scenario.built_in and any(map(_NEEDS_A_GROUP.fullmatch, _names_in(_tree(scenario))))


@cache
def plainly_starts_ranks(scenario: Scenario) -> bool:
    """Whether its source starts ranks. A run would show that only after N copies had each started N."""
    nodes, names = list(ast.walk(_tree(scenario))), _names_in(_tree(scenario))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    written = {
        getattr(n.slice, "value", None)
        for n in nodes
        if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
    }
    is_told = bool(texts & _RANK_VARIABLES - written) or any(
        "rank}" in text for text in scenario.definition.texts
    )
    inits = (
        n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func).endswith("init_process_group")
    )
    picks_its_rank = "RANK" in written or any(word.arg == "rank" for call in inits for word in call.keywords)
    return not is_told and ("with_comms" in names or (picks_its_rank and bool(names & _STARTERS)))


@cache
def uncalled_tests(scenario: Scenario) -> tuple[str, ...]:
    """Those that only a test runner would call. Empty if the script calls any of them itself, or might."""
    tree, script = _tree(scenario), scenario.definition.program.main_file or ""
    used = _names_in(tree)
    for_a_runner = "pytest" in used or any(fnmatch(script, name) for name in ("*test_*.py", "*_test.py"))
    tests = [node for node in tree.body if _is_a_test(node, for_a_runner)]
    names = tuple(node.name for node in tests if isinstance(node, (*_FUNCTIONS, ast.ClassDef)))
    return () if used & {*names, *_FINDS_BY_NAME} else names


def _tree(scenario: Scenario) -> ast.Module:
    script = scenario.definition.program.main_file
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(scenario.bundle.files[script] if script else "")
    except (SyntaxError, ValueError, RecursionError):  # perhaps a newer Python's
        return ast.parse("")


def _names_in(tree: ast.Module) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(tree)}


def _is_a_test(node: ast.stmt, for_a_runner: bool) -> bool:
    """Whether pytest would take it. A training script's spare `test_model(model, loader)` is no test."""
    if isinstance(node, ast.ClassDef):
        named = node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)
        return named and any(
            isinstance(item, _FUNCTIONS) and item.name.startswith("test") for item in node.body
        )
    if not (isinstance(node, _FUNCTIONS) and node.name.startswith("test_")):
        return False
    return for_a_runner or not (node.args.args or node.decorator_list)
