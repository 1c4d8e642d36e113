"""A bounded set of warm fork servers on each node."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from matrix.core.errors import InfraError, TransientError
from matrix.supervision.in_host.host import Host
from matrix.supervision.orders import ForkServer, Interpreter
from matrix.supervision.remote import Remote

MAX_FORK_SERVERS = 6  # on one node, unless running cells need more
_Key = tuple[Remote[Host], Interpreter, tuple[str, ...]]


@dataclass
class _WarmServer:
    starting: asyncio.Task[ForkServer]
    users: int = 0


class WarmForkServers:
    def __init__(self) -> None:
        self._entries: dict[_Key, _WarmServer] = {}  # the least recently used comes first

    @contextlib.asynccontextmanager
    async def use(
        self, host: Remote[Host], interpreter: Interpreter, preload: tuple[str, ...] = ()
    ) -> AsyncIterator[ForkServer]:
        async with contextlib.AsyncExitStack() as stack:
            base = await stack.enter_async_context(self.use(host, interpreter)) if preload else None
            key = (host, interpreter, preload)
            entry = self._entries.pop(key, None) or _WarmServer(asyncio.create_task(_start(key, base)))
            self._entries[key] = entry
            entry.users += 1
            try:
                await self._evict(host)
                yield await asyncio.shield(entry.starting)
            except TransientError:
                if not await _is_alive(host, entry) and self._entries.get(key) is entry:
                    del self._entries[key]
                raise
            finally:
                entry.users -= 1

    async def _evict(self, host: Remote[Host]) -> None:
        while len(here := [key for key in self._entries if key[0] is host]) > MAX_FORK_SERVERS:
            parents = {key[1] for key in here if key[2]}
            unused = [
                key for key in here if not self._entries[key].users and (key[2] or key[1] not in parents)
            ]
            unused = [key for key in unused if self._entries[key].starting.done()]
            if not unused:
                return
            with contextlib.suppress(InfraError):
                await host.call(Host.stop_fork_server, self._entries.pop(unused[0]).starting.result())


async def _start(key: _Key, base: ForkServer | None) -> ForkServer:
    host, interpreter, preload = key
    if base is None:
        return await host.call(Host.start_fork_server, interpreter)
    return await host.call(Host.extend_fork_server, base, preload)


async def _is_alive(host: Remote[Host], entry: _WarmServer) -> bool:
    try:
        return await host.call(Host.is_alive, entry.starting.result())
    except InfraError:
        return False
