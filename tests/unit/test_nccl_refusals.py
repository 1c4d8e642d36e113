"""What torch raises on a GPU, through the judge with the catalogue's own signatures.

The texts are read from PyTorch's sources and CUDA wheels, or from public logs. Nothing here ran on a GPU.
"""

import pytest
from identifying import identify

from matrix.core.observation import Failure, Group, Observation, Raised, RankObservation, StopReason, Waiting
from matrix.core.verdicts import Verdict
from matrix.judging.judge import Criteria, judge
from matrix.spec.discovery import load_catalogue

CATALOGUE = {row.name: row for row in load_catalogue()}
SWEEPS = [name for name, row in CATALOGUE.items() if "sweep" in row.definition.tags]
CLASSES = {
    "NotImplementedError": ("builtins.NotImplementedError", "builtins.RuntimeError"),
    "DistBackendError": (
        "torch.distributed.DistBackendError",
        "torch.distributed.DistError",
        "builtins.RuntimeError",
    ),
}

# Each text with a release that raises it.
COLLECTIVES = [
    ("2.1.2", "RuntimeError: Cannot use ReduceOp.BAND with NCCL"),
    ("2.7.1", "ValueError: Cannot use ReduceOp.BOR with NCCL"),
    ("2.13.0", "ValueError: Cannot use ReduceOp.BXOR with NCCL"),
    ("2.13.0", "ValueError: Tensors must be contiguous"),
    ("2.13.0", "ValueError: Tensors must be non-overlapping and dense"),
    ("2.13.0", "NotImplementedError: ProcessGroupNCCL does not support allgather_coalesced"),
    ("2.13.0", "TypeError: Input tensor data type is not supported for NCCL process group: ComplexFloat"),
    ("2.13.0", "RuntimeError: Unconvertible NCCL type ComplexFloat"),
    ("2.16.0", "RuntimeError: Unsupported tensor data type for NCCL"),
    ("2.1.2", "RuntimeError: monitored_barrier is only implemented for GLOO backend."),
    ("2.13.0", "ValueError: monitored_barrier is only implemented for GLOO backend."),
    ("2.16.0", "ValueError: monitored_barrier requires a group with a CPU-capable backend (e.g. GLOO)."),
]
MESSAGES = [
    ("2.1.2", "RuntimeError: Tensors must be contiguous"),
    ("2.1.2", "RuntimeError: Unconvertible NCCL type ComplexFloat"),
    ("2.13.0", "ValueError: Tensors for P2P must be non-overlapping and dense"),
    ("2.13.0", "NotImplementedError: ProcessGroupNCCL does not support recvAnysource"),
    ("2.16.0", "RuntimeError: Backend nccl2 does not support recvAnysource"),
    ("2.16.0", "ValueError: Tensors must be contiguous"),
]
REFUSALS = [
    pytest.param(scenario, text, id=f"{release} {text}")
    for scenario, texts in (("sweep-collectives", COLLECTIVES), ("sweep-p2p", MESSAGES))
    for release, text in texts
]
NCCL_ERROR = "DistBackendError: NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77, "
FAULTS = {
    "ncclUnhandledCudaError": NCCL_ERROR
    + "unhandled cuda error (run with NCCL_DEBUG=INFO for details), NCCL version 2.26.2\n"
    "ncclUnhandledCudaError: Call to CUDA function failed.\n"
    "Last error:\nCuda failure 'operation not supported'",
    "ncclSystemError": NCCL_ERROR
    + "unhandled system error (run with NCCL_DEBUG=INFO for details), NCCL version 2.26.2\n"
    "ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error. \n"
    "Last error:\nError while creating shared memory segment /dev/shm/nccl-VPyhzw (size 21823872), "
    "error: No space left on device (28)",
    "ncclInvalidUsage": NCCL_ERROR
    + "invalid usage (run with NCCL_DEBUG=WARN for details), NCCL version 2.26.2\n"
    "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.\n"
    "Last error:\nDuplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000",
    "watchdog": "DistBackendError: [Rank 1] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=1, OpType=ALLREDUCE, NumelIn=12, NumelOut=12, Timeout(ms)=600000) "
    "ran for 600012 milliseconds before timing out.",
    "timeout on 2.16.0": "RuntimeError: NCCL operation timed out",
    # These read like refusals. The first is a result code of NCCL's that torch does not know.
    "unknown result": "RuntimeError: Unconvertible NCCL type",
    "no GPU": "ValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!",
    "CPU tensor": "ValueError: Tensors must be CUDA and dense",
    "lost dtype": "TypeError: Input tensor data type is not supported for NCCL process group: BFloat16",
}
PIPELINE_TRACEBACK = """\
Traceback (most recent call last):
  File "site-packages/torch/distributed/pipelining/schedules.py", line 1, in _batch_p2p
    return dist.batch_isend_irecv(p2p_ops)
"""


def raised(text, rank=1, traceback=None):
    name, _, message = text.partition(": ")
    chain = (Raised(CLASSES.get(name, (f"builtins.{name}",)), message),)
    return Failure(rank, "exception", 1.0, message, chain=chain, traceback=traceback)


def verdict(scenario, *failures, backend="nccl"):
    """Of two ranks. One that has no failure is left waiting for its peer."""
    ranks = []
    for rank in (0, 1):
        own = tuple(failure for failure in failures if failure.rank == rank)
        waiting = () if own else (Waiting(rank, "body", "repro.py:1", "", in_torch=True),)
        groups = (Group(backend, 2, None, True, False),)
        ranks.append(RankObservation(rank, failures=own, groups=groups, waiting=waiting, used_cuda=True))
    ending = StopReason.AFTER_FAILURE if any(rank.waiting for rank in ranks) else StopReason.EXITED
    definition = CATALOGUE[scenario].definition
    criteria = Criteria(backend, "cuda", 2, definition.error, definition.unsupported)
    return judge(criteria, Observation(tuple(ranks), ending, 1.0, True, 5))[0].attempt.verdict


@pytest.mark.parametrize(("scenario", "text"), REFUSALS)
def test_a_refusal_is_unsupported_on_every_rank_or_while_a_peer_waits(scenario, text):
    assert verdict(scenario, raised(text, 0), raised(text, 1)) is Verdict.UNSUPPORTED
    assert verdict(scenario, raised(text)) is Verdict.UNSUPPORTED


def test_gloo_refuses_to_coalesce_cuda_tensors_but_a_failed_send_of_one_is_no_refusal():
    refusal = raised("RuntimeError: ProcessGroupGloo::allreduce_coalesced: unsupported device type cuda")
    assert verdict("sweep-collectives", refusal, backend="gloo") is Verdict.UNSUPPORTED
    fault = raised(
        "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:378] "
        "writev [127.0.0.1]:46768: Bad address"
    )
    assert verdict("sweep-p2p", fault, backend="gloo") is Verdict.OTHER_FAILURE


@pytest.mark.parametrize("scenario", SWEEPS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_not_taken_for_a_refusal(scenario, fault):
    assert verdict(scenario, raised(FAULTS[fault])) is Verdict.OTHER_FAILURE


def test_a_refusal_does_not_hide_a_crash_of_its_peer():
    crash = Failure(0, "signal", 2.0, "", signal="SIGSEGV")
    refusal = raised("ValueError: Tensors must be contiguous")
    assert verdict("sweep-collectives", refusal, crash) is Verdict.OTHER_FAILURE


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("ValueError: Tensors for P2P must be non-overlapping and dense", id="2.13.0"),
        pytest.param("ValueError: Tensors must be contiguous", id="2.16.0"),
    ],
)
def test_the_same_words_are_a_known_bug_only_inside_a_pipeline(text):
    name = "pipeline-expanded-input-gradient"
    assert verdict(name, raised(text, traceback=PIPELINE_TRACEBACK)) is Verdict.REPRODUCED
    assert verdict(name, raised(text)) is Verdict.OTHER_FAILURE
    assert identify(PIPELINE_TRACEBACK + text, [CATALOGUE[name]])
    assert not identify(text, [CATALOGUE[name]])
