"""Start and end a rank. Each sweep folder has the same copy, so that it runs on its own."""

import contextlib
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND = os.environ.get("MATRIX_BACKEND", "gloo")
DEVICE = os.environ.get("MATRIX_DEVICE", "cpu")


def run(body):
    """Call `body`, which returns what it found wrong."""
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(BACKEND)
    try:
        problems = body()
    except Exception:
        # Only briefly: a peer may be inside the call that this rank refused.
        with contextlib.suppress(RuntimeError):
            _meet("", timedelta(seconds=1))
        raise
    # Every rank reports the same rank's finding, so the message does not depend on which ends first.
    for rank, finding in enumerate(_meet("; ".join(problems[:3]), timedelta(minutes=10))):
        if finding:
            raise AssertionError(f"wrong answer: on rank {rank}, {finding}")
    # Teardown is not under test, and its races (see exit-abort-after-collective) could fail any check.
    sys.stdout.flush()
    os._exit(0)


def _meet(finding, patience):
    """Swap findings, and let no rank hang up on a peer. By the store: the backend may be in any state."""
    store, rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
    done, left = ([f"sweep/{stage}/{r}" for r in range(dist.get_world_size())] for stage in ("done", "left"))
    store.set(done[rank], f":{finding}")  # a store may refuse an empty value
    store.wait(done, patience)
    findings = [store.get(key).decode()[1:] for key in done]
    store.set(left[rank], "yes")
    if rank == 0:  # it may host the store
        store.wait(left, patience)
    return findings
