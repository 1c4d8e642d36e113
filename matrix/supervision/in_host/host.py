"""What a run keeps on each node: its environments, its projects and its fork servers."""

import logging
import os
import shutil
import socket
import tempfile
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from matrix.core.errors import InputError
from matrix.core.redaction import is_harmless
from matrix.environments import builder, conda_meta, existing, packages, reachability, scanned
from matrix.environments.cache import Cache, Say
from matrix.environments.cards import Card, installed
from matrix.environments.packages import Layer, TargetLock
from matrix.environments.request import Environment, Installed, Lock, TorchRequest
from matrix.rankside import folders
from matrix.scanning.order import Code, Result
from matrix.spec.project import ProjectEntry, write_entries
from matrix.supervision import pieces, snapshots
from matrix.supervision.in_host.fork_servers import ForkServers
from matrix.supervision.in_host.reads import ReadWatch
from matrix.supervision.orders import Variables
from matrix.supervision.variables import node_variables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HostFacts:
    name: str
    interface: str | None
    cache: str
    free_megabytes: int
    cards: tuple[Card, ...]
    shared_megabytes: int | None  # the size of /dev/shm


class Host(ForkServers, pieces.Folders):
    """Its methods run on several threads."""

    def __init__(self, cache_folder: str | None = None, download_settings: Variables = ()) -> None:
        """`cache_folder` is the driver's, given on its own node only. The node's own settings win."""
        for name, value in download_settings:
            os.environ.setdefault(name, value)
        self._cache = Cache(Path(cache_folder) if cache_folder else None)
        self._where = "" if cache_folder else f" on {socket.gethostname()}"
        super().__init__()
        self._news: deque[str] = deque()
        self._watches: dict[str, ReadWatch] = {}

    def describe(self, address: str) -> HostFacts:
        nearest = next(path for path in (self._cache.folder, *self._cache.folder.parents) if path.exists())
        free = shutil.disk_usage(nearest).free >> 20
        return HostFacts(
            name=socket.gethostname(),
            interface=_interface_with(address),
            cache=str(self._cache.folder),
            free_megabytes=free,
            # Some releases of Ray empty the variable for an actor that holds no GPU.
            cards=tuple(installed(os.environ.get("CUDA_VISIBLE_DEVICES") or None)),
            shared_megabytes=shutil.disk_usage("/dev/shm").total >> 20 if os.path.isdir("/dev/shm") else None,
        )

    def source_problems(self) -> dict[str, str | None]:
        return reachability.problems(self._cache)

    def secrets(self) -> dict[str, str]:
        """What ranks here inherit and could print. The driver hides it, once it has judged them."""
        inherited = node_variables().items()
        return {name: value for name, value in inherited if not is_harmless(name, value) or "://" in value}

    def missing_tools(self, tools: tuple[str, ...], python: str) -> list[str]:
        path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", os.defpath)])
        return [tool for tool in tools if not shutil.which(tool, path=path)]

    def sees(self, folder: Path, script: Path, code: bytes) -> bool:
        """Whether this node has the user's working folder, and the same script from there."""
        try:
            return folder.is_dir() and (folder / script).read_bytes() == code
        except OSError:
            return False

    def take_news(self) -> list[str]:
        return [self._news.popleft() for _ in range(len(self._news))]

    def build(self, request: TorchRequest, cuda: str | None, lock: Lock | None) -> Environment:
        say = self._news_of(f"torch {request.label}")
        environment = builder.build(self._cache, self._with_its_wheel(request), cuda, lock, say)
        logger.debug("torch %s runs on %s", request.label, environment.python)
        return environment

    def install(self, layer: Layer, snapshot: str | None, lock: Lock | None, old: Lock) -> Installed:
        say = self._news_of(f"{', '.join(layer.wanted.names)} for torch {layer.request.label}")
        layer = layer._replace(request=self._with_its_wheel(layer.request))
        return packages.install(self._cache, layer, snapshot and snapshots.tree_in(snapshot), lock, old, say)

    def target_lock(self, layer: Layer, installed: Installed, snapshot: str | None) -> TargetLock:
        return packages.target_lock(self._cache, layer, installed, snapshot and snapshots.tree_in(snapshot))

    def versions(self, python: str, with_condas: bool = False) -> dict[str, str]:
        found = existing.versions(python)
        return found | conda_meta.versions(python, found) if with_condas else found

    def scan(
        self, code: Code, old: Environment, target: Environment, python: str, layers: tuple[str, ...]
    ) -> Result:
        return scanned.scan(self._cache, code, old, target, python, layers)

    def lacks(self, paths: list[str]) -> list[str]:
        return [path for path in paths if not os.path.exists(path)]

    def add_to_snapshot(self, snapshot: str | None, entries: list[ProjectEntry]) -> str:
        """Write the entries into a snapshot. None begins a new one."""
        snapshot = snapshot or tempfile.mkdtemp(prefix="p", dir=self.scratch)
        write_entries(Path(snapshots.tree_in(snapshot)), entries)
        return snapshot

    def install_from_project(
        self, layer: Layer, installed: Installed, snapshot: str
    ) -> tuple[str, dict[str, str]]:
        """Install into a new snapshot, as it may suit only this torch. Return it, and the versions added."""
        built = tempfile.mkdtemp(prefix="p", dir=self.scratch)
        tree, target = snapshots.tree_in(built), snapshots.packages_in(built)
        snapshots.copy(snapshot, tree, target)
        packages.install_local(
            self._cache, layer, installed, tree, target, self._news_of(", ".join(installed.lock["local"]))
        )
        return built, existing.versions_in(target)

    def new_handoff(self, name: str) -> str:
        folder = os.path.join(self.scratch, name)
        folders.remove(folder)
        os.mkdir(folder)
        return folder

    def watch_handoff(self, folder: str) -> None:
        self._watches[folder] = ReadWatch(folder)

    def remove_handoff(self, folder: str) -> bool:
        """Whether a file in it was read while it was watched."""
        was_read = folder in self._watches and self._watches.pop(folder).finish()
        folders.remove(folder)
        return was_read

    def compile_cache(self, environment: Environment, request: TorchRequest) -> str:
        name = os.path.basename(environment.folder) if environment.folder else request.key
        return str(self._cache.store("compiled") / name)

    def has_wheel(self, request: TorchRequest) -> bool:
        return self._is_own_wheel(request) or self._wheel_copy(request).exists()

    def receive_wheel(self, request: TorchRequest, offset: int, chunk: bytes) -> None:
        """Append a chunk to this node's copy of the wheel. An empty one ends the file."""
        path = self._wheel_copy(request)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        with partial.open("ab" if offset else "wb") as file:
            file.write(chunk)
        if not chunk:
            partial.replace(path)

    def close(self) -> None:
        super().close()
        self._cache.close()

    def _news_of(self, subject: str) -> Say:
        return lambda text: self._news.append(f"{subject}{self._where}: {text}")

    def _with_its_wheel(self, request: TorchRequest) -> TorchRequest:
        is_a_copy = request.source == "wheel" and not self._is_own_wheel(request)
        return replace(request, location=str(self._wheel_copy(request))) if is_a_copy else request

    def _is_own_wheel(self, request: TorchRequest) -> bool:
        try:
            return existing.describe_wheel(Path(str(request.location)))[1] == request.contents
        except InputError:
            return False

    def _wheel_copy(self, request: TorchRequest) -> Path:
        return self._cache.store("wheels") / str(request.contents) / os.path.basename(str(request.location))


def _interface_with(address: str) -> str | None:
    families = (socket.AF_INET, socket.AF_INET6)
    for name, addresses in psutil.net_if_addrs().items():
        if any(entry.family in families and entry.address == address for entry in addresses):
            return name
    return None
