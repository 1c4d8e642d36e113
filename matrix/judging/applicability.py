"""What kept a script from testing the cell that it ran in, and what to type instead."""

import re

from matrix.core.observation import FAKE, Failure, Observation, StopReason
from matrix.core.place import STAND_IN

TRY_THE_STAND_IN = f"--backend {STAND_IN} runs it with the CPU and gloo in place of CUDA and NCCL"
NEEDS_A_GPU = (
    f"the script needs a GPU: use --backend nccl where there is one. Without one, {TRY_THE_STAND_IN}"
)
_DEFAULT_BACKENDS = {"cpu": "gloo", "cuda": "nccl"}
_NO_CUDA = re.compile(
    r"not compiled with CUDA|has no attribute '_cuda_|No CUDA GPUs are available|Found no NVIDIA driver"
    r"|only supported with GPUs|doesn't have NCCL built in|Cannot access accelerator device"
    r"|not linked with support for cuda|needs a non-CPU accelerator|without ATen_cuda library"
    r"|from the 'CUDA' backend|has 0 cuda devices|dummy base class|torch\.cuda\.is_available\(\) is False"
    r"|No supported gpu backend found"
)
# A script that counts its GPUs fails on that very line, in words of its own.
_COUNTS_GPUS = re.compile(r"(cuda|accelerator)\.(device_count|is_available)\(|% num_(devices|gpus)_per_host")
_ASKS_FOR_GPUS = re.compile(
    r"\b(needs?|requires?|at least|no)\b.{0,30}\b(gpus?|cuda)\b"
    r"|\b(gpus?|cuda)\b.{0,30}\b(required|available)",
    re.I,
)
_LAST_LINE_RUN = re.compile(r'.*^  File "[^\n]*\n(    [^\n]*)', re.S | re.M)


def lacks_a_gpu(failure: Failure) -> bool:
    line = _LAST_LINE_RUN.match(failure.traceback or "")
    is_of_a_count = any(link.name in ("AssertionError", "ZeroDivisionError") for link in failure.chain)
    return bool(_NO_CUDA.search(failure.message) or (is_of_a_count and line and _COUNTS_GPUS.search(line[1])))


def other_column(
    seen: Observation, backend: str, device: str, world_size: int, any_group: bool
) -> str | None:
    """Why the attempt says nothing of that backend and world size."""
    if not seen.groups or (any_group and device == "cpu"):
        return None
    if all(group.backend == FAKE for group in seen.groups):
        alone = any_group or world_size == 1
        return None if alone else "the script fakes its process group in one process; give it --world-size 1"
    real = [group for group in seen.groups if group.backend != FAKE]
    asked = [*(group.backend for group in real), *(b for rank in seen.ranks for b in rank.subgroup_backends)]
    libraries = {name for each in asked for name in _libraries(each, device)}
    defaults = {name for group in real for name in _libraries(group.backend, device)}
    if backend == STAND_IN:
        backend, libraries, defaults = "gloo", _replaced(libraries), _replaced(defaults)
    if backend not in libraries or (device == "cpu" and defaults == {"nccl"}):
        advice = f"; without a GPU, {TRY_THE_STAND_IN}" if defaults == {"nccl"} and device == "cpu" else ""
        return f"the script hard-codes the backend {', '.join(sorted(defaults))}{advice}"
    if (backend, device) == ("gloo", "cuda") and "nccl" in libraries:
        return "the script, or a DeviceMesh of this release, sends CUDA tensors over nccl"
    sizes = sorted({group.world_size for group in real if group.world_size is not None})
    if sizes and world_size not in sizes and not any_group:
        return (
            f"the script hard-codes world size {', '.join(map(str, sizes))}; give it --world-size {sizes[-1]}"
        )
    ran_to_the_end = seen.ending is StopReason.EXITED and not seen.failures
    # NCCL alone carries nothing but CUDA tensors, and a barrier on it does not show in torch.cuda.
    only_nccl = all(each == "nccl" for each in asked)
    untouched = not only_nccl and all(rank.used_cuda is False for rank in seen.ranks)
    if device == "cuda" and untouched and (ran_to_the_end or all(group.joined for group in real)):
        return "the script never used CUDA"
    return None


def _libraries(backend: str | None, device: str) -> set[str]:
    """Of `nccl`, `cpu:gloo,cuda:nccl` or torch's default, what would carry this device's tensors."""
    if backend in (None, "undefined", ""):
        return {_DEFAULT_BACKENDS[device]}
    parts = [part.strip().rpartition(":") for part in str(backend).split(",")]
    return {name for on, _, name in parts if on in ("", device)} or {str(backend)}


def _replaced(libraries: set[str]) -> set[str]:
    return {"gloo" if "nccl" in name else name for name in libraries}


def unanswered_address(seen: Observation) -> str | None:
    return next(
        (group.fixed_address for group in seen.groups if group.fixed_address and not group.joined), None
    )


def hint(seen: Observation) -> str | None:
    """For a failure that may come from how the script was started."""
    on_every_rank = len(seen.ranks) > 1 and not seen.ranks[0].found_ranks
    if on_every_rank and seen.groups and all(group.in_child for group in seen.groups):
        return "the script starts its own ranks: give it `launch: self` (--launch self)"
    if not seen.ranks[0].gpus and any(_ASKS_FOR_GPUS.search(each.message) for each in seen.failures):
        return f"it may need a GPU; without one, {TRY_THE_STAND_IN}"
    return f"the script hard-codes the address {address}" if (address := unanswered_address(seen)) else None
