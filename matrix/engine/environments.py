"""Environments on the nodes: each built once, and the same build everywhere."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from matrix.core.digests import digest
from matrix.core.errors import BuildError, Conflict, InfraError, TransientError, Untestable
from matrix.core.text import listed
from matrix.core.url_secrets import hidden
from matrix.engine.once import Once
from matrix.environments.builder import serves
from matrix.environments.packages import Layer
from matrix.environments.request import Environment, Installed, Lock, TorchRequest
from matrix.planning.software import Software
from matrix.scanning.order import Code, Result
from matrix.spec.project import Project
from matrix.store.folder import RunFolder
from matrix.supervision.in_host.host import Host
from matrix.supervision.remote import Remote

R = TypeVar("R")
_NEWS_SECONDS = 0.5
_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Provided:
    """A step's software on one node."""

    environment: Environment
    python: str
    import_path: tuple[str, ...]
    project: str | None  # a snapshot
    versions: dict[str, str]  # of what was installed for it; for a job, of everything
    lock: Lock = field(default_factory=lambda: Lock())  # of what was installed for it
    notes: list[str] = field(default_factory=list)
    target_lock: str | None = None  # its folder in the run's


class NodeEnvironments:
    def __init__(self, folder: RunFolder, say: Callable[[str], None]) -> None:
        self.cuda_builds: dict[str, str] = {}  # by a request's key, where a CPU build will not do
        self._folder, self._say = folder, say
        self._once, self._first_hosts = Once(), dict[Software, Remote[Host]]()
        self._choosing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def environment(self, host: Remote[Host], request: TorchRequest) -> Environment:
        return await self._once((host, request.key), lambda: self._build(host, request))

    async def provide(self, host: Remote[Host], software: Software) -> Provided:
        self._first_hosts.setdefault(software, host)
        return await self._once((host, software), lambda: self._provide(host, software))

    async def scan(
        self, hosts: list[Remote[Host]], code: Code, old: TorchRequest, target: Software
    ) -> Result:
        """On a node that has the target already, if there is one."""
        host = next((each for each in hosts if each is self._first_hosts.get(target)), hosts[0])
        provided, before = await self.provide(host, target), await self.environment(host, old)
        return await host.call(
            Host.scan, code, before, provided.environment, provided.python, provided.import_path
        )

    async def _provide(self, host: Remote[Host], software: Software) -> Provided:
        request, wanted, project, old_side = software
        snapshot = await self._snapshot(host, project)
        base = await self.environment(host, request)
        is_borrowed = base.source == "python"

        async def versions_of(python: str) -> dict[str, str]:
            """Only an environment that is the user's concern is listed whole."""
            if not (project or wanted.files or (is_borrowed and not wanted.for_the_catalogue)):
                return {}
            return await host.call(Host.versions, python, is_borrowed or bool(wanted.declared.conda))

        if not (layer := Layer.of(base, request, wanted)):
            return Provided(base, base.python, (), snapshot, await versions_of(base.python))
        installed = await self._install(host, layer, snapshot, await self._lock_of(host, old_side))
        versions = await versions_of(installed.python)
        versions |= installed.versions
        notes, folder = list(installed.lock.get("notes", ())), None
        if wanted.is_a_target and wanted.files:
            files, problem = await host.call(Host.target_lock, layer, installed, snapshot)
            folder = self._folder.write_target_lock(files, request.label)
            notes += [hidden(problem)] if problem else []
            if masked := [name for name, text in files.items() if self._folder.redactor(text) != text]:
                notes.append(f"in the target's {listed(masked)}, put back what *** hides of your addresses")
        if snapshot and installed.lock.get("local"):
            snapshot, own = await host.call(Host.install_from_project, layer, installed, snapshot)
            versions |= own
        return Provided(
            base, installed.python, (installed.folder,), snapshot, versions, installed.lock, notes, folder
        )

    async def _snapshot(self, host: Remote[Host], project: Project | None) -> str | None:
        return await self._once((host, project), lambda: _send_project(host, project)) if project else None

    async def _lock_of(self, host: Remote[Host], software: Software | None) -> Lock:
        """If the old side cannot be had, its own cells say so."""
        if software and software.packages:
            with contextlib.suppress(BuildError, Untestable):
                base = await self.environment(host, software.torch)
                if layer := Layer.of(base, software.torch, software.packages):
                    return (
                        await self._install(host, layer, await self._snapshot(host, software.project), {})
                    ).lock
        return {}

    async def _install(self, host: Remote[Host], layer: Layer, snapshot: str | None, old: Lock) -> Installed:
        async def build(lock: Lock | None) -> tuple[Installed, Lock]:
            installed = await host.call(Host.install, layer, snapshot, lock, old)
            return installed, installed.lock

        subject = f"{', '.join(layer.wanted.names)} for torch {layer.request.label}"
        key = digest(layer.request.key, *layer.wanted.identity, old.get("resolved"))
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
        """Build as the first node chose. The others follow, and so does a resumed run on the same GPUs."""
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
        except Conflict as error:
            raise Untestable(f"cannot install {subject}: {error}") from error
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


async def _send_project(host: Remote[Host], project: Project) -> str:
    for path in await host.call(Host.lacks, list(project.targets.values())):
        name = (await host.call(Host.describe, "")).name
        raise Untestable(f"the node {name} lacks the linked path {path}")
    snapshot, batch, size = None, [], 0
    for entry in project.entries:
        batch.append(entry)
        if (size := size + len(entry.content or b"")) > _CHUNK_BYTES:
            snapshot, batch, size = await host.call(Host.add_to_snapshot, snapshot, batch), [], 0
    return await host.call(Host.add_to_snapshot, snapshot, batch)


async def _send_wheel(host: Remote[Host], request: TorchRequest) -> None:
    with open(str(request.location), "rb") as file:
        while True:
            offset, chunk = file.tell(), file.read(_CHUNK_BYTES)
            await host.call(Host.receive_wheel, request, offset, chunk)
            if not chunk:
                return
