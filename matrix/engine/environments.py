"""Environments on the nodes: each built once, and the same build everywhere."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from matrix.digests import digest
from matrix.engine.once import Once
from matrix.environments.builder import label_overlay, serves
from matrix.environments.request import Environment, Extra, Lock, TorchRequest
from matrix.errors import BuildError, InfraError, TransientError
from matrix.store.folder import RunFolder
from matrix.supervision.in_host.host import Host
from matrix.supervision.remote import Remote

R = TypeVar("R")
_NEWS_SECONDS = 0.5
_WHEEL_CHUNK_BYTES = 32 << 20


class NodeEnvironments:
    def __init__(self, folder: RunFolder, say: Callable[[str], None]) -> None:
        self.cuda_builds: dict[str, str] = {}  # by a request's key, where a CPU build will not do
        self._folder, self._say = folder, say
        self._once = Once()
        self._choosing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def environment(self, host: Remote[Host], request: TorchRequest) -> Environment:
        return await self._once((host, request.key), lambda: self._build(host, request))

    async def import_path(
        self, host: Remote[Host], request: TorchRequest, extras: tuple[Extra, ...]
    ) -> tuple[str, ...]:
        """The folders with the scenario's packages and, where torch's build cannot hold them, the label's."""
        base = await self.environment(host, request)
        layers = [extras, label_overlay(request, base)]
        return tuple([await self._overlay(host, base, request, layer) for layer in layers if layer])

    async def _overlay(
        self, host: Remote[Host], base: Environment, request: TorchRequest, extras: tuple[Extra, ...]
    ) -> str:
        async def build(lock: Lock | None) -> tuple[str, Lock]:
            return await host.call(Host.build_overlay, base, request, extras, lock)

        subject = f"{', '.join(extra.spec for extra in extras)} for torch {request.label}"
        key = digest(request.key, extras)
        return await self._once((host, key), lambda: self._from_pin(host, key, subject, build))

    async def _build(self, host: Remote[Host], request: TorchRequest) -> Environment:
        async def build(lock: Lock | None) -> tuple[Environment, Lock]:
            self._folder.redactor.learn(await self._once((host, "secrets"), lambda: host.call(Host.secrets)))
            if request.source == "wheel" and not await host.call(Host.has_wheel, request):
                await _send_wheel(host, request)
            built = await host.call(Host.build, request, cuda, lock)
            return built, built.lock

        cuda = self.cuda_builds.get(request.key)
        subject = f"torch {request.label}"
        return await self._from_pin(host, request.key, subject, build, lambda pin: serves(pin, request, cuda))

    async def _from_pin(
        self,
        host: Remote[Host],
        key: str,
        subject: str,
        build: Callable[[Lock | None], Awaitable[tuple[R, Lock]]],
        still_serves: Callable[[Lock], bool] = lambda pin: True,
    ) -> R:
        """The first node chooses the build; the others follow, and so does a resumed run on the same GPUs."""
        relay = asyncio.create_task(self._relay_news(host))
        try:
            async with self._choosing[key]:
                if key not in self._folder.state.pins or not still_serves(self._folder.state.pins[key]):
                    built, lock = await build(None)
                    self._folder.pin(key, lock)
                    return built
            return (await build(self._folder.state.pins[key]))[0]
        except TransientError:
            raise
        except InfraError as error:
            raise BuildError(f"cannot build {subject}: {error}") from error
        finally:
            relay.cancel()
            await self._pass_on_news(host)

    async def _relay_news(self, host: Remote[Host]) -> None:
        while True:
            await asyncio.sleep(_NEWS_SECONDS)
            await asyncio.shield(self._pass_on_news(host))

    async def _pass_on_news(self, host: Remote[Host]) -> None:
        with contextlib.suppress(InfraError):
            for line in await host.call(Host.take_news):
                self._say(line)


async def _send_wheel(host: Remote[Host], request: TorchRequest) -> None:
    with open(str(request.location), "rb") as file:
        while True:
            offset, chunk = file.tell(), file.read(_WHEEL_CHUNK_BYTES)
            await host.call(Host.receive_wheel, request, offset, chunk)
            if not chunk:
                return
