"""Which threads of this process do its work. A monitor beside them must not hide their hang."""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from types import FrameType
from typing import NamedTuple

from .. import processes
from . import source

_WAITS_IN_PYTHON = re.compile(r"/(threading|queue|selectors)\.py$")
# read, pread, readv, recvfrom and openat, by their numbers.
_READS = {"x86_64": "0 17 19 45 257", "aarch64": "63 67 65 207 56"}.get(os.uname().machine, "").split()
_RUNS_CHILDREN = re.compile(r"/(subprocess\.py$|multiprocessing/|concurrent/futures/|torch/utils/data/)")

script: threading.Thread | None = None  # the thread that stands for the main one, where a framework has that


class WorkingThread(NamedTuple):
    id: int | None  # the kernel's; Python 3.7 knows only the main thread's
    stack: list[FrameType]
    awaited: bool  # the main thread, or one that it is joining

    @property
    def in_collective(self) -> bool:
        return "/torch/distributed/" in self.stack[-1].f_code.co_filename

    @property
    def is_reading(self) -> bool:
        """From a disk, a pipe or a socket, and not from a peer or a worker, which may be in a deadlock."""
        file = self.stack[-1].f_code.co_filename
        if self.in_collective or "/multiprocessing/" in file:
            return False
        task = f"/proc/self/task/{self.id}"
        return (
            file.endswith(("/socket.py", "/ssl.py"))
            and self.stack[-1].f_code.co_name.startswith("read")
            or processes.read(f"{task}/syscall").partition(" ")[0] in _READS
            or processes.read(f"{task}/stat").rpartition(") ")[2].startswith("D")  # as for a mapped file
        )

    @property
    def waits_in_python(self) -> bool:
        """On a lock, a queue or a future, which another thread may be about to fill."""
        return bool(_WAITS_IN_PYTHON.search(self.stack[-1].f_code.co_filename)) or self.waits_for_a_child

    @property
    def waits_for_a_child(self) -> bool:
        for frame in reversed(self.stack):
            if source.is_users(frame.f_code.co_filename):
                break
            if _RUNS_CHILDREN.search(frame.f_code.co_filename):
                return True
        return False


def find() -> list[WorkingThread]:
    """The main thread, the threads that it joins in turn, and then every other one that is no daemon."""
    frames = sys._current_frames()
    # Our own frame holds `frames`. That cycle would keep the script's variables alive until a collection,
    # and torch.compile breaks when the collector frees its tensors.
    del frames[threading.get_ident()]
    others = {thread.ident: thread for thread in list(vars(threading)["_active"].values())}
    found: list[WorkingThread] = []
    main = threading.main_thread()
    thread: threading.Thread | None = script or main
    while thread is not None and thread.ident in frames and others.pop(thread.ident, None):
        own_id = os.getpid() if thread is main else getattr(thread, "native_id", None)
        found.append(WorkingThread(own_id, source.stack(frames[thread.ident]), awaited=True))
        thread = _joined_by(found[-1].stack)
    return found + [
        WorkingThread(getattr(other, "native_id", None), source.stack(frames[ident]), awaited=False)
        for ident, other in others.items()
        if ident in frames and not other.daemon and other is not main
    ]


def _joined_by(stack: list[FrameType]) -> threading.Thread | None:
    joins = [frame for frame in stack if frame.f_code is threading.Thread.join.__code__]
    return joins[-1].f_locals.get("self") if joins else None


def cpu_clock(thread_id: int) -> int:
    """Return the kernel's number for it: pthread_getcpuclockid can crash on a thread that has just ended."""
    return ~thread_id << 3 | 6


def cpu_seconds(thread_id: int | None) -> float | None:
    try:
        return None if thread_id is None else time.clock_gettime(cpu_clock(thread_id))
    except OSError:
        return None


def bytes_written(thread_id: int | None) -> int | None:
    found = re.search(r"^wchar: (\d+)", processes.read(f"/proc/self/task/{thread_id}/io"), re.M)
    return int(found[1]) if found else None
