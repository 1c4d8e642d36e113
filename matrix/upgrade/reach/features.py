"""The words in which a job's uses of torch are set against an entry's marks.

A feature is an area of torch (`fsdp`), something in it (`fsdp.fully_shard`, `aten.mm`), or either of those
with a trait (`aten.mm(partial)`). They leave out torch's private modules, which move between releases.
"""

from itertools import takewhile

from matrix.core.observation import Use

OPERATORS, PLACEMENT_TYPES = "aten", "tensor.placement_types"
# Scripts also call these to prepare inputs and check answers. All else is of a package, such as FSDP.
_BASICS = (
    "distributed",
    "distributed_c10d",
    "device_mesh",
    "_functional_collectives",
    "nn.functional",
    "tensor",
    PLACEMENT_TYPES,
)
_BESIDE = ("torch", "torch.utils.checkpoint", "torch.serialization")
_EARLIER_HOMES = {"_composable.fsdp": "fsdp", "_tensor": "tensor"}


def area_of(use: Use) -> str:
    if use.kind == "operator":
        return OPERATORS
    if is_beside(use):
        return use.module
    module = use.module.removeprefix("torch.distributed.").removeprefix("torch.")
    if moved := next(
        (new for old, new in _EARLIER_HOMES.items() if f"{module}.".startswith(f"{old}.")), None
    ):
        return moved
    first, *below = module.split(".")
    return ".".join([first, *takewhile(lambda part: not part.startswith("_"), below)])


def is_beside(use: Use) -> bool:
    """Whether it is no part of torch.distributed, as torch.compile is not."""
    return use.module in _BESIDE


def package_of(use: Use) -> str | None:
    area = area_of(use)
    return None if area in (OPERATORS, *_BASICS, *_BESIDE) else area.partition(".")[0]


def call_of(use: Use) -> str:
    """Name a method without its class, so that `step` is one feature of all pipeline schedules."""
    return use.name if use.kind == "operator" else f"{area_of(use)}.{use.name.rpartition('.')[2]}"


def with_trait(feature: str, trait: str) -> str:
    return f"{feature}({trait})"


def features_of(use: Use) -> frozenset[str]:
    area, call = area_of(use), call_of(use)
    owner = area if package_of(use) else call  # a package takes the same option in several calls
    traits = (*use.options, *use.dtypes, *use.placements)
    return frozenset([area, call, *(with_trait(owner, trait) for trait in traits)])
