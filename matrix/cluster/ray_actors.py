"""Our objects as Ray actors."""

import asyncio
import importlib
import pickle
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import ray
from ray.exceptions import ActorUnavailableError, RayError, RayTaskError

from matrix.core import logs
from matrix.core.errors import InfraError, TransientError
from matrix.supervision.remote import serve

T = TypeVar("T")
P = ParamSpec("P")
R = TypeVar("R")


class _Holder:
    def __init__(self, module: str, name: str, arguments: tuple[Any, ...], verbose: bool) -> None:
        self._log = logs.Collector(verbose)
        self._target = getattr(importlib.import_module(module), name)(*arguments)

    def call(self, request: bytes) -> bytes:
        value = error = None
        try:
            value = serve(self._target, *pickle.loads(request))
        except InfraError as raised:
            error = raised
        return pickle.dumps((value, error, self._log.take()))

    def whereabouts(self) -> tuple[str, list[str]]:
        return ray.get_runtime_context().get_node_id(), [str(gpu) for gpu in ray.get_gpu_ids()]


_RemoteHolder: Any = ray.remote(_Holder)


class Actor(Generic[T]):
    def __init__(self, kind: type[T], arguments: tuple[Any, ...] = (), **options: Any) -> None:
        self.lost = False
        remote = _RemoteHolder.options(enable_task_events=False, **options)
        self._handle = remote.remote(kind.__module__, kind.__name__, arguments, logs.is_verbose())

    def call(self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
        # Ray passes bytes on as they are. Its own pickler calls into Python for each of our objects.
        return self._result(self._handle.call.remote(pickle.dumps((method.__name__, args, kwargs))))

    async def whereabouts(self) -> tuple[str, list[str]]:
        """Its node's id, and its GPUs."""
        found: tuple[str, list[str]] = await self._wait(self._handle.whereabouts.remote())
        return found

    async def _result(self, reference: Any) -> Any:
        value, error, records = pickle.loads(await self._wait(reference))
        logs.replay(records)
        if error is not None:
            raise error
        return value

    async def _wait(self, reference: Any) -> Any:
        try:
            # Ray logs an error if the future that it is about to fill has been cancelled.
            return await asyncio.shield(asyncio.wrap_future(reference.future()))
        except RayTaskError as error:
            raise InfraError(f"an actor failed: {error.cause!r}\n{error}") from error
        except ActorUnavailableError as error:
            self.lost = True
            raise TransientError("lost an actor or its node: it stopped answering") from error
        except RayError as error:
            self.lost = True
            lines = [line for line in str(error).splitlines() if line.strip()] or [""]
            raise TransientError(f"lost an actor or its node: {lines[-1][:300]}") from error
