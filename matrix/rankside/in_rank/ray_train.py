"""A worker of Ray Train, whose script is the training function.

Ray runs that in a daemon thread, catches its errors, and ends even a healthy worker without exit handlers.
So nothing else tells a worker that has finished from one that failed or was killed.
"""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any, Callable

from . import exceptions, reporter, threads
from .imports import after_import


class Finished(SystemExit):
    """Raised by a patch, to have the training function return. Ray would take an exit for an error."""


def watch() -> None:
    after_import(
        {
            "ray.train.v2._internal.execution.worker_group.thread_runner": _watch_version_2,
            "ray.air._internal.util": _watch_version_1,
        }
    )


def _watch_version_2(module: Any) -> None:
    start = module.ThreadRunner.run

    @functools.wraps(start)
    def run(runner: Any, target: Callable[[], Any]) -> Any:
        trains = sys._getframe(1).f_code.co_name == "run_train_fn"  # it runs Ray's health checks too
        return start(runner, _watched(target, ()) if trains else target)

    module.ThreadRunner.run = run


def _watch_version_1(module: Any) -> None:
    start = module.RunnerThread.start

    @functools.wraps(start)
    def start_watched(thread: Any) -> None:
        distributed = sys.modules.get("torch.distributed")
        if getattr(distributed, "is_initialized", bool)():  # else it is one of Tune's trials, and no rank
            thread._target = _watched(thread._target, (StopIteration, SystemExit))
        start(thread)

    module.RunnerThread.start = start_watched


def _watched(function: Callable[..., Any], endings: tuple[type[BaseException], ...]) -> Callable[..., Any]:
    """Report as for a script. Ray takes `endings` for a good end, unless they carry an exit code."""

    @functools.wraps(function)
    def training_function(*args: Any, **kwargs: Any) -> Any:
        threads.script = threading.current_thread()
        try:
            return function(*args, **kwargs)
        except Finished:
            return None
        except BaseException as error:
            if not isinstance(error, endings) or getattr(error, "code", None):
                exceptions.report(_unwrapped(error), "main")
            raise
        finally:
            threads.script = None
            reporter.report_end()

    return training_function


def _unwrapped(error: BaseException) -> BaseException:
    """Each layer of version 1 wraps the job's error once more."""
    while type(error).__name__ == "StartTraceback" and error.__cause__:
        error = error.__cause__
    return error
