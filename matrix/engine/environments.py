"""Environments on the nodes: each built once, and the same build everywhere."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from matrix.core.digests import digest
from matrix.core.errors import BuildError, Conflict, InfraError, TransientError, Untestable
from matrix.engine.once import Once
from matrix.environments.builder import label_overlay, serves
from matrix.environments.request import Environment, Installed, Lock, PackageSet, TorchRequest
from matrix.planning.steps import Step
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
    notes: list[str]


class NodeEnvironments:
    def __init__(self, folder: RunFolder, say: Callable[[str], None]) -> None:
        self.cuda_builds: dict[str, str] = {}  # by a request's key, where a CPU build will not do
        self._folder, self._say = folder, say
        self._once = Once()
        self._choosing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def environment(self, host: Remote[Host], request: TorchRequest) -> Environment:
        return await self._once((host, request.key), lambda: self._build(host, request))

    async def provide(self, host: Remote[Host], step: Step) -> Provided:
        key = (host, step.torch, step.packages, step.project)
        return await self._once(key, lambda: self._provide(host, step.torch, step.packages, step.project))

    async def _provide(
        self, host: Remote[Host], request: TorchRequest, wanted: PackageSet, project: Project | None
    ) -> Provided:
        snapshot = (
            await self._once((host, project), lambda: _send_project(host, project)) if project else None
        )
        base = await self.environment(host, request)
        # Where torch's build cannot hold the label's packages, they go beside it too.
        both = [wanted, PackageSet(label_overlay(request, base))]
        layers = [await self._install(host, base, request, each, snapshot) for each in both if each]
        python = next((layer.python for layer in layers), base.python)
        versions = await host.call(Host.versions, python) if project else {}
        for layer in reversed(layers):
            versions |= layer.versions
            if snapshot and layer.lock.get("local"):
                snapshot, own = await host.call(Host.install_from_project, layer, wanted, snapshot)
                versions |= own
        notes = [note for layer in layers for note in layer.lock.get("notes", ())]
        return Provided(base, python, tuple(layer.folder for layer in layers), snapshot, versions, notes)

    async def _install(
        self,
        host: Remote[Host],
        base: Environment,
        request: TorchRequest,
        wanted: PackageSet,
        snapshot: str | None,
    ) -> Installed:
        async def build(lock: Lock | None) -> tuple[Installed, Lock]:
            installed = await host.call(Host.install, base, request, wanted, snapshot, lock)
            return installed, installed.lock

        subject = f"{', '.join(wanted.names)} for torch {request.label}"
        key = digest(request.key, *wanted.identity)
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
