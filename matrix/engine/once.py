"""Work that many cells wait for, and that is done once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from matrix.core.errors import TransientError

R = TypeVar("R")


class Once:
    """A lasting failure is remembered; a transient one is not."""

    def __init__(self) -> None:
        self._tasks: dict[object, asyncio.Future[Any]] = {}

    async def __call__(self, key: object, work: Callable[[], Awaitable[R]]) -> R:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        task: asyncio.Future[R] = self._tasks[key]
        try:
            return task.result() if task.done() else await asyncio.shield(task)
        except TransientError:
            if self._tasks.get(key) is task:
                del self._tasks[key]
            raise
