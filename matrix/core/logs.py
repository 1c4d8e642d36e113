"""`matrix --verbose`. Each module logs under its own name, and an actor's records come to the driver."""

import contextlib
import logging
import logging.handlers
import os
import queue
from collections.abc import Iterable

from matrix.core.redaction import Redactor
from matrix.core.text import printable

_ALL = logging.getLogger("matrix")


class _Formatter(logging.Formatter):
    redactor = Redactor()

    def format(self, record: logging.LogRecord) -> str:
        return printable(self.redactor(super().format(record)))


def be_verbose() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Formatter("%(asctime)s.%(msecs)03d [%(process)d] %(name)s: %(message)s", "%H:%M:%S")
    )
    hide_with(Redactor(os.environ))
    _send_to(handler)


def is_verbose() -> bool:
    return _ALL.isEnabledFor(logging.DEBUG)


def hide_with(redactor: Redactor) -> None:
    _Formatter.redactor = redactor


class Collector:
    """In an actor, it holds the records until the answer to a call takes them along."""

    def __init__(self, verbose: bool) -> None:
        self._records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        if verbose:
            _send_to(logging.handlers.QueueHandler(self._records))

    def take(self) -> list[logging.LogRecord]:
        records = []
        with contextlib.suppress(queue.Empty):
            while True:
                records.append(self._records.get_nowait())
        return records


def replay(records: Iterable[logging.LogRecord]) -> None:
    for record in records:
        logging.getLogger(record.name).handle(record)


def _send_to(handler: logging.Handler) -> None:
    _ALL.handlers, _ALL.propagate = [handler], False
    _ALL.setLevel(logging.DEBUG)
