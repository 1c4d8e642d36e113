"""Calling an object that may live in another process, with the types of its methods kept."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from matrix.core.errors import InfraError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
P = ParamSpec("P")
R = TypeVar("R")


class Remote(Protocol[T_co]):
    lost: bool  # its process has died or stopped answering

    def call(
        self, method: Callable[Concatenate[T_co, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[R]: ...


class InThread(Generic[T]):
    """The object on a thread of this process, for a machine without Ray."""

    def __init__(self, target: T, threads: int = 1) -> None:
        self.lost = False
        self._target, self._threads = target, ThreadPoolExecutor(threads)

    def call(self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
        return asyncio.wrap_future(self._threads.submit(serve, self._target, method.__name__, args, kwargs))


def serve(target: object, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call at its far end."""
    try:
        return getattr(target, method)(*args, **kwargs)
    except OSError as error:
        raise InfraError(str(error)) from error


async def all_of(calls: list[Awaitable[R]]) -> list[R]:
    """Gather the results, but raise an error only when no call is still under way."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
