"""Calling an object that may live in another process, with the types of its methods kept."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
P = ParamSpec("P")
R = TypeVar("R")


class Remote(Protocol[T_co]):
    def call(
        self, method: Callable[Concatenate[T_co, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[R]: ...


class InThread(Generic[T]):
    """The object on a thread of this process, for a machine without Ray."""

    def __init__(self, target: T) -> None:
        self._target, self._thread = target, ThreadPoolExecutor(1)

    def call(self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
        return asyncio.wrap_future(self._thread.submit(partial(method, self._target, *args, **kwargs)))


async def all_of(calls: list[Awaitable[R]]) -> list[R]:
    """Like gather, but an error is raised only when no call is still under way."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
