"""The environment variables that a rank starts with."""

import contextlib
import os
import pwd
import re
from collections.abc import Mapping
from functools import cache

from matrix.rankside import processes
from matrix.supervision.keepers import BOOT_FOLDER
from matrix.supervision.orders import Interpreter, Variables

# Ray's own (its token too), an outer launcher's, and what describes our Python rather than the rank's.
_WITHHELD = re.compile(
    r"RAY_.*|TORCHELASTIC_.*|UV_.*|PIP_.*|MATRIX_.*|PYTHON(PATH|HOME|WARNINGS|OPTIMIZE|INSPECT|SAFEPATH)"
    r"|VIRTUAL_ENV|PET_.*|NODE_RANK|CONDA_PREFIX|TMPDIR|OMP_NUM_THREADS|SPT_NOENV|MASTER_(ADDR|PORT)"
    r"|((LOCAL|GROUP|ROLE)_)?(RANK|WORLD_SIZE)"
    # What srun, mpirun or jsrun told Ray. Lightning and others would take it for the rank's own place.
    r"|SLURM_(?!CONF|CPUS_|SUBMIT_|TMPDIR).*|(OMPI|MV2)_COMM_WORLD_.*|PMIX?_(?!MCA_).*|MPI_LOCAL.*|JSM_NAMESPACE_.*"
    # Many images set it. conda-forge's bytecode is stale, so each rank would compile torch anew.
    r"|PYTHONDONTWRITEBYTECODE"
)
_TUNING = re.compile(
    r"(NCCL|RCCL|OFI_NCCL|GLOO|UCX|UCC|FI|RDMAV|IBV|MLX5|NVSHMEM|LD|TORCH[A-Z]*|PYTORCH|TRITON|NVTE|OMP)_.*"
    r"|CU(BLAS|BLASLT|DNN)_.*|CUDA_(?!VISIBLE).*|NVIDIA_TF32_OVERRIDE|USE_LIBUV"
)
_PROXY = re.compile(r"(https?|all|no)_proxy", re.I)
_MIRROR = re.compile(
    r"UV_(DEFAULT_INDEX|(EXTRA_)?INDEX\w*|HTTP_TIMEOUT)|PIP_(EXTRA_)?INDEX_URL|MATRIX_(CONDA_CHANNEL|TORCH_INDEX)"
)
_ONLY_HERE = re.compile(r"^(/|file:)|(^|//|@)(localhost|127\.[\d.]+|\[::1\])(:|/|$)")
_NODE_KNOWS_BEST = re.compile(r".*_IFNAME|LD_.*|NCCL_IB_HCA|CUDA_(HOME|PATH)|(?i:.*_proxy)")


def tuning_variables(environ: Mapping[str, str]) -> Variables:
    """What the user set in the driver's shell for torch and its libraries. It travels to the nodes."""
    return tuple(
        (name, value)
        for name, value in sorted(environ.items())
        if _TUNING.fullmatch(name) and not name.startswith("TORCHELASTIC_")
    ) + _that_travel(environ, _PROXY)


def download_settings(environ: Mapping[str, str]) -> Variables:
    """The driver's mirrors and proxies, for the nodes that build environments."""
    return _that_travel(environ, _MIRROR) + _that_travel(environ, _PROXY)


def _that_travel(environ: Mapping[str, str], names: re.Pattern[str]) -> Variables:
    """Pick variables, but no path or loopback address, which would mean something else on another node."""
    return tuple(
        (name, value)
        for name, value in sorted(environ.items())
        if names.fullmatch(name) and (name.lower() == "no_proxy" or not _ONLY_HERE.search(value))
    )


@cache
def node_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}


def interpreter_variables(interpreter: Interpreter, defaults: Mapping[str, str]) -> dict[str, str]:
    """Merge, weakest first: `defaults`, nccl.conf, the node's, the driver's tuning, the step's."""
    variables = {"OMP_NUM_THREADS": "1"}
    variables.update(node_variables())
    variables.update(
        (name, value)
        for name, value in interpreter.tuning
        if not (name in os.environ and _NODE_KNOWS_BEST.fullmatch(name))
    )
    variables["PATH"] = os.pathsep.join(
        [os.path.dirname(interpreter.python), variables.get("PATH", os.defpath)]
    )
    variables["PYTHONDONTWRITEBYTECODE" if interpreter.borrowed else "PYTHONNOUSERSITE"] = "1"
    if interpreter.bytecode:
        variables["PYTHONPYCACHEPREFIX"] = interpreter.bytecode
    prefix = os.path.dirname(os.path.dirname(interpreter.python))
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        variables["CONDA_PREFIX"] = prefix  # conda-forge's torch.compile finds its headers by it
    variables["PYTHONUNBUFFERED"] = "1"
    variables.update(interpreter.env)
    if interpreter.commands:
        variables["PATH"] = os.pathsep.join([interpreter.commands, variables["PATH"]])
    import_path = [str(BOOT_FOLDER), variables.get("PYTHONPATH", ""), *interpreter.import_path]
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, import_path))
    # To NCCL any variable is stronger than its files, so a default of ours must be left out.
    in_files = _set_in_nccl_files(variables) if "NCCL_SOCKET_IFNAME" in defaults else set()
    return {name: value for name, value in defaults.items() if name not in in_files} | variables


def _set_in_nccl_files(variables: Mapping[str, str]) -> set[str]:
    files = ["/etc/nccl.conf", variables.get("NCCL_CONF_FILE") or ""]
    with contextlib.suppress(KeyError):  # NCCL asks the password file, not $HOME
        files[1] = files[1] or os.path.join(pwd.getpwuid(os.getuid()).pw_dir, ".nccl.conf")
    return {line.partition("=")[0] for file in files for line in processes.read(file).splitlines()}
