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


def _heeded_signals() -> list[signal.Signals]:
    """Under nohup, SIGHUP stays ignored."""
    return [n for n in _STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]


def on_stop_signal(action: Callable[[], object]) -> None:
    for number in _heeded_signals():
        signal.signal(number, lambda *_: action())


def interrupt_on_signals() -> None:
    for number in _heeded_signals():
        signal.signal(number, signal.default_int_handler)


def repeat_discarded_stops() -> None:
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
    previous = {number: signal.signal(number, signal.SIG_IGN) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
