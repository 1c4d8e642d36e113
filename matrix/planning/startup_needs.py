"""What a script's source says about how it must be started."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import cache

from matrix.core import placeholders
from matrix.spec.bundle import Bundle
from matrix.spec.handoff import FOLDER
from matrix.spec.scenario import Scenario

HEAVY_MODULES = (
    "torch._dynamo",
    "torch.distributed._functional_collectives",
    "torch.distributed.fsdp",
    "torch.distributed._composable.fsdp",
    "torch.distributed.tensor",
    "torch.distributed.tensor.parallel",
    "torch.distributed.checkpoint",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.pipelining",
)
_OPERATOR_SAMPLES = "torch.testing._internal.common_methods_invocations"
_USES_HEAVY = re.compile(
    rb"DistributedDataParallel|\boptim\b|torch\.compile|_dynamo|_inductor|fsdp|_functional_collectives"
    rb"|distributed\.(_?tensor|checkpoint|pipelining|device_mesh)|fairscale"
)
_READ_AT_RENDEZVOUS = re.compile(r"MASTER_(ADDR|PORT)|(LOCAL_)?(RANK|WORLD_SIZE)")
_DISTRIBUTED = "torch.distributed."


@dataclass(frozen=True)
class StartupNeeds:
    needs_fresh: bool
    preload: tuple[str, ...]


@cache
def startup_needs_of(scenario: Scenario) -> StartupNeeds:
    definition = scenario.definition
    code = _needs_of_code(scenario.bundle)
    program = definition.program
    per_attempt = placeholders.PER_ATTEMPT | ({FOLDER} if definition.handoff else set())
    env_by_rank = any(per_attempt & set(placeholders.names_in(v)) for v in definition.env.values())
    cannot_fork = (
        program.starts_own_ranks or not program.in_python or scenario.shell or scenario.project or env_by_rank
    )
    return StartupNeeds(bool(code.needs_fresh or definition.fresh or cannot_fork), code.preload)


@cache
def _needs_of_code(bundle: Bundle) -> StartupNeeds:
    nodes: list[ast.AST] = []
    for source in bundle.sources:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                nodes.extend(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError, RecursionError):  # perhaps a newer Python's: assume the worst
            return StartupNeeds(needs_fresh=True, preload=())
    text = b"\n".join(bundle.sources)
    preload = _USES_HEAVY.search(text) and b"sys.modules" not in text and not _leans_on_preloading(nodes)
    samples = [_OPERATOR_SAMPLES] if _OPERATOR_SAMPLES.encode() in text else []
    return StartupNeeds(
        needs_fresh=any(map(_sets_a_variable, nodes)),
        preload=(*HEAVY_MODULES, *samples) if preload else (),
    )


def _is_environ(node: ast.AST) -> bool:
    return getattr(node, "attr", getattr(node, "id", None)) in ("environ", "environb")


def _sets_a_variable(node: ast.AST) -> bool:
    """Anywhere, not only above `import torch`: a lazy import further down may read it too."""
    name: ast.AST | None = None
    if isinstance(node, ast.Subscript) and _is_environ(node.value) and not isinstance(node.ctx, ast.Load):
        name = node.slice
    elif isinstance(node, ast.Call):
        method = getattr(node.func, "attr", getattr(node.func, "id", None))
        on_environ = isinstance(node.func, ast.Attribute) and _is_environ(node.func.value)
        if method in ("putenv", "unsetenv") or (
            on_environ and method in ("setdefault", "update", "pop", "clear")
        ):
            name = node.args[0] if node.args else node
        elif any(map(_is_environ, node.args)) and method not in ("dict", "sorted", "list", "len", "print"):
            name = node  # handed to something that may write to it, such as mock.patch.dict
    elif isinstance(node, (ast.Assign, ast.AugAssign)):
        other = node.value if isinstance(node, ast.Assign) else node.target
        name = node if _is_environ(other) else None  # an alias, or `os.environ |= ...`
    return name is not None and not _READ_AT_RENDEZVOUS.fullmatch(str(getattr(name, "value", "")))


def _leans_on_preloading(nodes: list[ast.AST]) -> bool:
    """Whether it reaches a submodule that it never imports: an error that preloading would hide."""
    imported, aliases = set(), {}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for item in node.names:
                imported.add(f"{package}{item.name}.")
                aliases[item.asname or item.name] = package + item.name
    heavy = {_DISTRIBUTED + name.split(".")[2] for name in HEAVY_MODULES if name.startswith(_DISTRIBUTED)}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            used = f"{aliases.get(root, root)}.{rest}"
            is_lazy = used in heavy or used in HEAVY_MODULES[1:]
            if is_lazy and not any(name.startswith(f"{used}.") for name in imported):
                return True
    return False
