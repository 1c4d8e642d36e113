"""The kinds of failure, each known by what it says or by its signal, and what to try."""

import re
import sys
from typing import NamedTuple

from matrix.core.tracebacks import passed_on, stack_of
from matrix.diagnosis.blame import STOPS, lost_a_peer
from matrix.diagnosis.joblog.incident import Incident
from matrix.diagnosis.joblog.own_code import own_frame
from matrix.diagnosis.peer_errors import GAVE_UP_WAITING


class Advice(NamedTuple):
    kind: str
    text: str
    is_everyday: bool = False  # a job's own mistake gives these very words, far more often than a bug does


MISMATCH = Advice(
    "collective-mismatch",
    "Every rank must call the same collectives in the same order, with the same sizes. Look for a branch "
    "that depends on the rank or on the data, and for an uneven number of batches. "
    "TORCH_DISTRIBUTED_DEBUG=DETAIL names the first call that differs.",
    is_everyday=True,
)
TIMEOUT = Advice(
    "timeout",
    "A rank waited for a peer that was dead, stuck or slow, so look first at any rank that is silent: "
    "`py-spy dump` shows where they are. If one is only slow, give init_process_group a longer `timeout`.",
)
_HOST_MEMORY = "Use fewer DataLoader workers, load checkpoints on one rank, or ask for more memory."
_BY_TEXT = {
    r"Your training graph has changed|not compatible with static_graph": Advice(
        "unused-parameter",
        "DDP's static_graph=True needs each step to use the same parameters in the same way. If they vary, "
        "pass find_unused_parameters=True in its place.",
        is_everyday=True,
    ),
    r"Expected to have finished reduction in the prior iteration": Advice(
        "unused-parameter",
        "Some parameters got no gradient. Pass find_unused_parameters=True to DistributedDataParallel, or "
        "freeze or remove them. TORCH_DISTRIBUTED_DEBUG=INFO names them.",
    ),
    r"DDP expects same model across all ranks|appears not to match (sizes|strides) of the same param": Advice(
        MISMATCH.kind,
        "The ranks built different models. Give each the same parameters before DDP wraps them.",
    ),
    r"Detected mismatch between collectives|op\.preamble\.length <= op\.nbytes|Message truncated": MISMATCH,
    r"(?i:address already in use)|EADDRINUSE": Advice(
        "port-in-use",
        "The rendezvous port is taken, often by an earlier run that still lives (`ss -ltnp` names it). End "
        "that, choose another MASTER_PORT or --master-port, or let `torchrun --standalone` find a free one.",
    ),
    r"(CUDA|HIP)( error:)? out of memory|CUBLAS_STATUS_ALLOC_FAILED|Cuda failure (2 )?'out of memory": Advice(
        "out-of-memory",
        "The GPU is full. Use a smaller batch, activation checkpointing or FSDP, and check with nvidia-smi "
        "that each rank has a GPU to itself.",
    ),
    r"(insufficient|out of) shared memory|unable to write to file </torch_|segment /dev/shm": Advice(
        "out-of-memory",
        "/dev/shm is full. Enlarge it (`docker run --shm-size`), or use fewer DataLoader workers.",
    ),
    r"[Cc]an(no|')t allocate memory|MemoryError|std::bad_alloc|oom.kill|OOM ?[Kk]ill|Out Of Memory": (
        Advice("out-of-memory", f"The host ran out of memory. {_HOST_MEMORY}")
    ),
    r"DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE)|CANCELLED AT|got signal: \d|death signal": Advice(
        "killed", "The job was stopped from outside. Check its time limit, preemption, and a closed terminal."
    ),
    r"worker \(pid \d+\) is killed by signal: Killed": Advice(
        "killed", f"SIGKILL usually means that the host ran out of memory; `dmesg` says so. {_HOST_MEMORY}"
    ),
    r"device-side assert|Assertion `.*` failed|illegal memory access": Advice(
        "exception",
        "A CUDA kernel failed, often on an index out of range, and the stack may be a later call's. Run "
        "with CUDA_LAUNCH_BLOCKING=1, or on the CPU, to see the true line.",
    ),
    r"Duplicate GPU detected|invalid device ordinal": Advice(
        "exception",
        "Give each rank a GPU of its own: call torch.cuda.set_device with LOCAL_RANK, first of all.",
    ),
    r"client socket has (failed|timed out)|seconds waiting for clients|RendezvousTimeout": Advice(
        TIMEOUT.kind,
        "Not every rank reached the rendezvous. Check that all were started, with the same MASTER_ADDR, "
        "MASTER_PORT and world size, and that the nodes can reach that port.",
    ),
    GAVE_UP_WAITING.pattern: TIMEOUT,
    r"nccl(System|Internal|UnhandledCuda)Error": Advice(
        "exception",
        "Run with NCCL_DEBUG=INFO, whose last warning says why. Check NCCL_SOCKET_IFNAME and /dev/shm.",
    ),
    r"must have same reduction dim|shapes cannot be multiplied": Advice(
        "exception", "Check the width of that layer against that of its input.", is_everyday=True
    ),
    r"NameError: name '\w+' is not defined": Advice(
        "exception", "The script is not whole: add the import or the definition of that name."
    ),
    r"Mesh dim indices should be in ascending order": Advice(
        "exception", "Name the dimensions in the order that they have in the mesh.", is_everyday=True
    ),
    r"Default process group has not been initialized": Advice(
        "exception", "Call init_process_group in each process before any other distributed call."
    ),
    r"environment variable (RANK|WORLD_SIZE|MASTER_ADDR|MASTER_PORT) expected": Advice(
        "exception", "Start the script with torchrun, which sets that variable."
    ),
    r"Expected to mark a variable ready only once": Advice(
        "exception", "A parameter got two gradients in one step. If you checkpoint, pass use_reentrant=False."
    ),
}
_RULES = [(re.compile(form), advice) for form, advice in _BY_TEXT.items()]
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_PACKAGE_OF = {"yaml": "pyyaml", "cv2": "opencv-python-headless", "sklearn": "scikit-learn", "PIL": "pillow"}
_PACKAGE_OF |= {"hydra": "hydra-core", "skimage": "scikit-image", "dotenv": "python-dotenv"}


def advice_on(incident: Incident) -> Advice:
    return advice_for_its_kind(incident) or _where_to_start(incident)


def advice_for_its_kind(incident: Incident) -> Advice | None:
    text = " ".join(incident.text.split())
    if advice := next((advice for form, advice in _RULES if form.search(text)), None):
        return advice
    if lost_a_peer(incident):
        return Advice(
            "exception", "This rank only lost a peer. The cause is on another rank: read the other logs."
        )
    if missing := _MISSING_MODULE.search(text):
        return Advice("exception", _on_importing(missing[1]))
    if incident.form == "waiting" or incident.exception == "KeyboardInterrupt":
        return TIMEOUT
    if incident.signal == "SIGKILL":
        text = "SIGKILL usually means that the host ran out of memory; `dmesg` or the scheduler says so."
        return Advice("killed", f"{text} {_HOST_MEMORY}")
    if incident.signal in STOPS:
        return Advice(
            "killed", "Something stopped it: a scheduler, a user, or a launcher whose other rank failed."
        )
    if incident.signal:
        return Advice(
            "crash",
            "Native code crashed. Run with PYTHONFAULTHANDLER=1 to see the Python line, and check that each "
            "compiled extension was built for this torch.",
        )
    return None


def _where_to_start(incident: Incident) -> Advice:
    if not incident.frames:
        return Advice("exception", "Read what that rank printed before it failed.")
    stack = stack_of(passed_on([*incident.earlier, incident.last_error])) or incident.frames
    # In a log, torch's paths may have been shortened.
    start = (own_frame([each for each in stack if "/torch/" not in f"/{each.file}"]) or stack[-1]).place
    return Advice("exception", f"Start at {start}, the innermost line outside the libraries.")


def _on_importing(module: str) -> str:
    top = module.partition(".")[0]
    if top == "torch" or top in sys.stdlib_module_names:
        return (
            f"This {'release of torch' if top == 'torch' else 'Python'} has no {module}. Try another release."
        )
    flag = f"--package {_PACKAGE_OF.get(top, top.replace('_', '-'))}"
    if top != module:
        return f"This version of {top} has no {module}. Pin another; under matrix, add {flag}==VERSION."
    return (
        f"Install {top}: under matrix, add {flag} (`requires.packages` in scenario.yaml). If it is a file of "
        "the project's own, put it beside the script."
    )
