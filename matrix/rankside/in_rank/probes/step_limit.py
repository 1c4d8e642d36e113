"""The patch `end-after-steps`: end the job as if it had called `sys.exit(0)`.

That happens as it is about to take one step too many. So it has printed and saved what it would after the
last, and each rank gets there without needing more from the others, even in a pipeline.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from typing import Any, NoReturn

from .. import ray_train, reporter, script, threads, training_steps
from . import Context

_KEY = "matrix/end-after-steps"
_SECONDS_FOR_PEERS, _SECONDS_TO_UNWIND = 60.0, 30.0
_MOST_SKIPPED = 50  # in a row, by a gradient scaler. That job would never take a step


class _Limit:
    def __init__(self, steps: int) -> None:
        self._steps, self._skipped, self._is_ending = steps, 0, False

    def reached(self, step: int | None) -> None:
        if step:
            self._skipped = 0
            if step > self._steps:
                self._end()

    def scaler_used(self, scaler: Any, method: str) -> None:
        self._skipped += method == "update"
        if self._skipped > _MOST_SKIPPED:
            self._end()

    def _end(self) -> NoReturn:
        if self._is_ending:  # the job caught it, and trains on
            _leave()
        self._is_ending = True
        _meet_the_peers()
        if threading.current_thread() is threads.script:
            raise ray_train.Finished(0)
        if threading.current_thread() is not threading.main_thread():
            _leave()
        # The job has not done its own tidying up: threads may wait for it, and its group is alive.
        timer = threading.Timer(_SECONDS_TO_UNWIND, _leave)
        timer.daemon = True
        timer.start()
        atexit.register(_leave)
        raise SystemExit(0)


def start(context: Context) -> None:
    limit = _Limit(context.settings["steps"])
    training_steps.install()
    # First, so that no other probe hears of the step that is never taken.
    training_steps.before_step.insert(0, lambda step: limit.reached(step.number))
    training_steps.before_backward.insert(0, lambda backward: limit.reached(backward.step))
    training_steps.scaler_used.append(limit.scaler_used)


def _meet_the_peers() -> None:
    """Wait, so as to close no socket under a peer. Through the store, since a barrier could hang."""
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if c10d is not None and c10d.is_initialized():
        deadline = time.monotonic() + _SECONDS_FOR_PEERS
        with contextlib.suppress(RuntimeError):  # the rank that serves it has seen everyone, and is gone
            store = c10d._get_default_store()
            arrived = store.add(_KEY, 1)
            while arrived % c10d.get_world_size() and time.monotonic() < deadline:
                time.sleep(0.005)
                arrived = store.add(_KEY, 0)


def _leave() -> NoReturn:
    """Run the exit handlers, and skip the interpreter's teardown, which a live group can abort."""
    atexit.unregister(_leave)
    reporter.report_end()
    script.run_exit_handlers()
    os._exit(0)
