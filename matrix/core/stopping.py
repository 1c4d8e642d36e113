"""Ctrl-C, SIGTERM and SIGHUP all stop a command in the same way, and never cut its clean-up short."""

import _thread
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REPEAT_AFTER_SECONDS = 0.05
_heeded: list[signal.Signals] = []  # none, unless the process's owner has handed them over


@contextlib.contextmanager
def stop_signals_handled() -> Iterator[None]:
    """Take the signals over, for a process of our own. Outside this, nothing here changes a handler."""
    previous = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    previous_hook = sys.unraisablehook
    # Under nohup, SIGHUP stays ignored.
    _heeded[:] = [n for n in _STOP_SIGNALS if n != signal.SIGHUP or previous[n] != signal.SIG_IGN]
    _repeat_discarded_stops()
    interrupt_on_signals()
    try:
        yield
    finally:
        _heeded.clear()
        sys.unraisablehook = previous_hook
        for number, handler in previous.items():
            signal.signal(number, handler)


def on_stop_signal(action: Callable[[], object]) -> None:
    for number in _heeded:
        signal.signal(number, lambda *_: action())


def interrupt_on_signals() -> None:
    for number in _heeded:
        signal.signal(number, signal.default_int_handler)


def _repeat_discarded_stops() -> None:
    """Python discards a KeyboardInterrupt that strikes in a finalizer, and every import runs one."""
    previous = sys.unraisablehook

    def hook(discarded: "sys.UnraisableHookArgs") -> None:
        if discarded.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(_stop_soon, ())  # `threading` takes locks that our caller may hold
        else:
            previous(discarded)

    sys.unraisablehook = hook


def _stop_soon() -> None:
    time.sleep(_REPEAT_AFTER_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """For work that cannot be undone from its middle. A second signal does not wait."""
    received = []

    def note() -> None:
        received.append(True)
        interrupt_on_signals()

    on_stop_signal(note)
    try:
        yield
    finally:
        interrupt_on_signals()
        if received:
            raise KeyboardInterrupt


@contextlib.contextmanager
def signals_ignored() -> Iterator[None]:
    previous = {number: signal.signal(number, signal.SIG_IGN) for number in _heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
