"""The packages that must move with torch.

A follower is compiled against one release of torch. A CUDA wheel is one that torch's CUDA builds pin.
"""

import re
from collections.abc import Mapping

from matrix.spec.conda_needs import CondaPackages
from matrix.spec.conditions import Release
from matrix.spec.needs import Need

# PyPI's builds of these do not load beside conda-forge's torch.
OF_TORCHS_OWN_BUILD = ("torchvision", "torchaudio", "torchtext", "xformers")
# These do not say which torch they need. For each minor release of torch, the first that came out for it.
_FIRST_FOR = {
    "torchcodec": "2.4:0.0 2.5:0.1 2.6:0.2 2.7:0.3 2.8:0.6 2.9:0.8 2.10:0.10 2.11:0.11 2.12:0.12 2.13:0.15 "
    "2.14:0.17 2.15:1.0",
    "torchao": "2.2:0.0 2.3:0.2 2.4:0.4 2.5:0.6 2.6:0.9 2.7:0.11 2.8:0.13 2.9:0.14 "
    "2.10:0.16 2.11:0.17 2.13:0.18",
}
FOLLOWERS = (*OF_TORCHS_OWN_BUILD, *_FIRST_FOR)
IMPORTABLE_CUDA_WHEELS = ("triton", "cuda-bindings")  # a job may import these even without a GPU
_CUDA_LIBRARY = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|nvjitlink"
    r"|nvshmem|nvtx)(-cu\d+)?|cuda-toolkit|pytorch-triton.*"
)
_OF_CONDAS_TORCH = re.compile(r"libtorch|pytorch-(cuda|mutex|cpu|gpu)|cpuonly|(torch)?triton|(lib)?magma.*")
_CONDAS_CUDA = re.compile(
    r"cuda(toolkit.*|-.*)?|pytorch-(cuda|gpu)|cudnn|nccl|cusparselt|gds-tools|nsight-.*"
    r"|lib(cu(blas|dnn|dss|fft|file|rand|solver|sparse)|npp|nv(fatbin|jitlink|jpeg|shmem\d*))(-dev|-static)?"
)
CPU_STANDS_IN = "no cell uses a GPU, so a CPU build of torch stands in for the project's CUDA build"


def is_a_cuda_library(name: str | None) -> bool:
    """Whether only torch's own build can supply it, since torch loads it by its path."""
    return bool(_CUDA_LIBRARY.fullmatch(name or ""))


def is_a_cuda_wheel(name: str | None) -> bool:
    return name in IMPORTABLE_CUDA_WHEELS or is_a_cuda_library(name)


def follows_torch(name: str | None) -> bool:
    return name in ("torch", *FOLLOWERS) or is_a_cuda_wheel(name)


def built_for_another_cuda(versions: Mapping[str, str], cuda: str | None) -> list[str]:
    """Name the followers whose version shows another major release of CUDA, which they refuse at import."""
    tags = {name: re.search(r"\+cu(\d+)\d\b", versions.get(name, "")) for name in OF_TORCHS_OWN_BUILD}
    others = (name for name, tag in tags.items() if cuda and tag and tag[1] != cuda.partition(".")[0])
    return [f"{name} {versions[name]}" for name in others]


def is_of_condas_torch(name: str) -> bool:
    """Whether that conda package is a part of one build of torch, or only selects one."""
    return bool(_OF_CONDAS_TORCH.fullmatch(name))


def is_condas_cuda(name: str) -> bool:
    return bool(_CONDAS_CUDA.fullmatch(name))


def is_a_cuda_build(build: str) -> bool:
    return bool(re.search(r"cuda|gpu|(^|_)cu\d", build))


def wants_cuda(conda: CondaPackages) -> bool:
    return any(is_condas_cuda(need.name) or is_a_cuda_build(need.build) for need in conda.needs)


def follower_for(name: str, release: Release) -> Need:
    """The versions of a follower that may suit that torch. Where it says what it needs, uv narrows them."""
    if name == "torchaudio":  # its later releases no longer say, but it is numbered as torch is
        return Need(name, f"<{release[0]}.{release[1] + 1}")
    rows = [row.split(":") for row in _FIRST_FOR.get(name, "").split()]
    passed = [first for minor, first in rows if tuple(map(int, minor.split("."))) <= release[:2]]
    coming = [first for _, first in rows[len(passed) :]] if passed else []
    return Need(
        name, ",".join([*(f">={each}" for each in passed[-1:]), *(f"<{each}" for each in coming[:1])])
    )
