"""Ending what an embedded Ray leaves: a worker that was still starting outlives its raylet by a minute.

Such processes are not our descendants, but each has inherited a variable that names this run's folder.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time

from .. import processes

OWNER_VARIABLE = "MATRIX_STARTED_BY"
CLEANS_UP_VARIABLE = "MATRIX_CLEANS_UP"  # a keeper: it ends by itself, once its own processes are gone
_SWEEP_SECONDS = 0.02
_GIVE_UP_SECONDS = 30


def end_those_of(owner: str) -> None:
    deadline, clean_sweeps = time.monotonic() + _GIVE_UP_SECONDS, 0
    while clean_sweeps < 2 and time.monotonic() < deadline:  # in mid-exec a process shows no variables
        found = False
        for pid in filter(str.isdigit, os.listdir("/proc")):
            variables = processes.read(f"/proc/{pid}/environ").split("\0")
            if f"{OWNER_VARIABLE}={owner}" in variables:
                found = True
                if f"{CLEANS_UP_VARIABLE}=1" not in variables:
                    with contextlib.suppress(OSError):
                        os.kill(int(pid), signal.SIGKILL)
        clean_sweeps = 0 if found else clean_sweeps + 1
        time.sleep(_SWEEP_SECONDS)
