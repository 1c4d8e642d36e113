"""Run torch's profiler over a few warm steps, and write what each call cost for `store/profiles.py`."""

from __future__ import annotations

import json
import linecache
import os
import sys
import threading
import time
from collections import Counter
from typing import Any

from ... import processes
from .. import taps, training_steps
from ..imports import after_import
from ..profiling import compiler, events
from ..profiling.timeline import OwnFiles, Timeline
from ..release import own_rank
from . import Context, guarded

SUFFIX = ".json"
_FEWEST_STEPS = 2  # to tell what a step keeps from what the next replaces
_MOST_NANOSECONDS, _MOST_BYTES = 20 * 10**9, 256 << 20  # after either, no further step is profiled
_MOST_ROWS = 2000
_PROFILERS = ("profile", "emit_nvtx", "emit_itt")


class _Window:
    def __init__(self, context: Context) -> None:
        self._folder, self._files = context.folder, OwnFiles(context.own_code)
        self._first: int = context.settings["first"]
        self._last: int = context.settings["last"]
        self._timeline = Timeline(self._files)
        self._profiler: Any = None
        self._owner: tuple[int, int] | None = None  # the process and the thread
        self._step = self._began = self._memory = 0
        self._is_over = self._is_ours = self._is_wanted_by_the_job = False

    def reached(self, step: int | None) -> None:
        if self._is_over or not step or step <= self._step or step < self._first:
            return
        self._step = step
        if self._profiler is None:
            self._start()
        elif self._is_its_owner():
            self._mark()
            if step >= self._last or (step - self._first >= _FEWEST_STEPS and self._has_cost_enough()):
                self._finish()

    def profiler_made(self, *_: Any, **__: Any) -> None:
        """There can be only one, so ours gives way."""
        if not self._is_ours:
            self._is_wanted_by_the_job = True
            if self._profiler is not None and self._is_its_owner():
                self._stop()
                self._give_up("the job uses torch's profiler itself")

    def abandon(self) -> None:
        if self._profiler is not None and self._is_its_owner():
            self._stop()

    def _start(self) -> None:
        torch = sys.modules["torch"]
        if self._is_wanted_by_the_job or torch.autograd._profiler_enabled():
            return self._give_up("the job uses torch's profiler itself")
        if not hasattr(getattr(torch._C._autograd, "_ProfilerResult", None), "experimental_event_tree"):
            return self._give_up("this release's profiler does not tell enough")
        self._is_ours = self._is_over = True  # so that an error here is not met again
        profiler = torch.autograd.profiler.profile(use_kineto=True, profile_memory=True)
        profiler.__enter__()
        self._is_ours = self._is_over = False
        self._profiler, self._owner = profiler, (os.getpid(), threading.get_ident())
        self._memory = processes.memory("self", "VmRSS") or 0
        with torch.autograd.profiler.record_function("matrix::warm-up"):  # the first label is slow
            pass
        self._began = self._mark()
        self._timeline.start()

    def _mark(self) -> int:
        """Return the timeline's time just as the profiler notes its own."""
        label = sys.modules["torch"].autograd.profiler.record_function(events.MARK)
        with label:
            return time.time_ns()

    def _is_its_owner(self) -> bool:
        return self._owner == (os.getpid(), threading.get_ident())

    def _has_cost_enough(self) -> bool:
        grown = (processes.memory("self", "VmRSS") or 0) - self._memory
        return (
            time.time_ns() - self._began > _MOST_NANOSECONDS or grown > _MOST_BYTES or self._timeline.is_full
        )

    def _stop(self) -> Any:
        profiler, self._profiler, self._is_over = self._profiler, None, True
        self._timeline.stop()
        profiler.__exit__(None, None, None)
        return profiler.kineto_results

    def _finish(self) -> None:
        results, steps = self._stop(), self._step - self._first
        profile = events.Profile(results.experimental_event_tree(), self._timeline, self._began)
        names = self._timeline.module_names()

        def about(key: events.Key) -> dict[str, Any]:
            file, line, module, package = key.spot
            return {
                "kind": key.kind,
                "call": key.call,
                "at": self._files.at(file, line),
                "source": linecache.getline(file or "", line).strip(),
                "module": names.get(module) or None,
                "package": package,
            }

        times: Counter[events.Key] = profile.times()
        memory = sorted(profile.memory(), key=lambda row: -row[2] - row[3])
        self._write(
            steps=steps,
            seconds=sum(times.values()) / 1e9,
            times=[{**about(key), "seconds": time / 1e9} for key, time in times.most_common(_MOST_ROWS)],
            memory=[
                {**about(key), "on_the_host": device == "cpu", "peak": peak, "kept": kept}
                for device, key, peak, kept in memory[:_MOST_ROWS]
            ],
            setbacks=list(compiler.setbacks(self._files))[:_MOST_ROWS],
        )

    def _give_up(self, why: str) -> None:
        self._is_over = True
        self._write(why_not=why)

    def _write(self, **content: Any) -> None:
        rank = own_rank()
        with open(os.path.join(self._folder, f"{rank}-{time.monotonic_ns()}{SUFFIX}"), "w") as file:
            json.dump({"rank": rank, **content}, file)


_window: _Window


def start(context: Context) -> None:
    global _window
    _window = _Window(context)
    reached, made = guarded(context, _window.reached), guarded(context, _window.profiler_made)

    def watch(module: Any) -> None:
        for name in _PROFILERS:
            if hasattr(module, name):
                taps.listen(getattr(module, name), "__init__", made)

    after_import({"torch.autograd.profiler": watch, "torch.autograd.profiler_legacy": watch})
    training_steps.install()
    training_steps.before_step.append(lambda step: reached(step.number))
    training_steps.before_backward.append(lambda backward: reached(backward.step))


def finish() -> None:
    """A profiler that is still running can crash the interpreter's teardown."""
    _window.abandon()
