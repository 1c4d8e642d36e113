"""conda through rattler: CPU builds of torch, the Python for every other kind, and a project's packages."""

import asyncio
import functools
import re
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler.exceptions import SolverError

from matrix.core.errors import InfraError
from matrix.core.text import listed
from matrix.core.url_secrets import hidden, without_secrets
from matrix.environments import conda_channels, conda_meta, torch_family
from matrix.environments.cache import Cache, Say
from matrix.environments.conda_channels import FORGE
from matrix.environments.request import CondaRecord
from matrix.spec.conda_needs import CondaNeed, CondaPackages

Records = list[CondaRecord]
_UNPACKED_PER_PACKED = 5
_LINES_OF_A_FAILURE = 12
T = TypeVar("T")


class Unsolvable(Exception):
    """The channels answered, and have nothing that fits."""


def solve(cache: Cache, specs: list[str]) -> Records | None:
    """Choose packages, or return None if conda-forge has none that fit. Being out of reach is an error."""
    try:
        return Solver(cache, CondaPackages()).solve(list(map(CondaNeed.parse, specs)))
    except Unsolvable:
        return None


def sees_a_gpu() -> bool:
    return any(each.into_generic().name.normalized == "__cuda" for each in rattler.VirtualPackage.detect())


def admits(need: CondaNeed, record: CondaRecord) -> bool:
    return need.name == record["name"] and _spec(need.name, need.version, need.build).matches(
        _package(record)
    )


def requires(record: CondaRecord, name: str) -> bool:
    return any(each.partition(" ")[0] == name for each in record["depends"])


def exactly(record: CondaRecord, with_its_build: bool = True) -> CondaNeed:
    return CondaNeed(record["name"], f"=={record['version']}", record["build"] if with_its_build else "")


class Solver:
    """Chooses from a project's channels as conda does, but never takes a private name from a later channel.

    `stand_ins` are versions by name. The solver takes them for granted, and nothing can install them.
    """

    def __init__(
        self, cache: Cache, project: CondaPackages, stand_ins: Mapping[str, str] | None = None
    ) -> None:
        self._channels = conda_channels.searched(project)
        self._addresses = {each: conda_channels.address(each) for each in self._channels}
        (folder := cache.store("conda") / "repodata").mkdir(
            0o700, parents=True, exist_ok=True
        )  # has whole URLs
        self._gateway, self._virtual = rattler.Gateway(cache_dir=folder), rattler.VirtualPackage.detect()
        self._stand_ins = [_stand_in(name, version) for name, version in (stand_ins or {}).items()]
        self._offered: dict[str, list[tuple[str, rattler.RepoDataRecord]]] = {
            each.name.normalized: [(FORGE, each)] for each in self._stand_ins
        }

    def solve(self, needs: Sequence[CondaNeed], preferred: Records | None = None) -> Records:
        files = {(record["name"], record.get("channel", FORGE), record["file"]) for record in preferred or ()}
        self._look_up(name for name, _, _ in files)
        locked = {
            name: record
            for name, key, file in sorted(files)
            for channel, record in self._offered[name]
            if record.file_name == file and conda_channels.key(channel) == key
        }
        while True:
            solved = self._solved(needs, list(locked.values()))
            if len(self._channels) == 1:
                return [_to_json(record, self._channels[0]) for record in solved]
            self._look_up(record.name.normalized for record in solved)
            chosen = [(self._channel_of(record), record) for record in solved]
            tied = {need.name for need in needs if need.channel}
            owned = [
                CondaNeed(name, channel=owner)
                for channel, record in chosen
                if (name := record.name.normalized) not in tied and (owner := self._owner(name))
                if self._channels.index(channel) > self._channels.index(owner)
            ]
            if not owned:
                return [_to_json(record, channel) for channel, record in chosen]
            needs = [*needs, *owned]
            locked = {
                name: each for name, each in locked.items() if name not in {need.name for need in owned}
            }

    def newest(self, needs: Sequence[CondaNeed]) -> Records:
        """For each need that any package meets, the newest in the first channel that has one."""
        self._look_up(need.name for need in needs)
        found = []
        for need in needs:
            spec = _spec(need.name, need.version, need.build)
            fitting = [
                (channel, record)
                for channel, record in self._offered[need.name]
                if need.channel in ("", channel) and spec.matches(record)
                if need.checksum in ("", (record.md5 or b"").hex(), (record.sha256 or b"").hex())
            ]
            if first := [record for channel, record in fitting if channel == fitting[0][0]]:
                best = max(first, key=lambda record: (record.version, record.build_number))
                found.append(_to_json(best, fitting[0][0]))
        return found

    def channels_in_words(self, need: CondaNeed) -> str:
        return hidden(listed([need.channel] if need.channel else self._channels))

    def _solved(
        self, needs: Sequence[CondaNeed], locked: list[rattler.RepoDataRecord]
    ) -> list[rattler.RepoDataRecord]:
        is_tied = len(self._channels) > 1
        specs = [
            _spec(
                need.name, need.version, need.build, self._addresses.get(need.channel, "") if is_tied else ""
            )
            for need in needs
        ]
        solving = rattler.solve(
            list(self._addresses.values()),
            specs,
            gateway=self._gateway,
            virtual_packages=self._virtual,
            locked_packages=locked,
            pinned_packages=self._stand_ins,
            constraints=["libtorch <0"] if self._stand_ins else [],  # what links to it needs conda's torch
            channel_relations="disabled",  # only the project says which channels it trusts
            channel_priority=rattler.ChannelPriority.Flexible,
        )
        return sorted(_answer(solving), key=lambda record: record.file_name)

    def _look_up(self, names: Iterable[str]) -> None:
        new = sorted(set(names) - self._offered.keys())
        self._offered |= {name: [] for name in new}
        for channel, address in self._addresses.items() if new else ():
            asking = self._gateway.query(
                [address],
                [rattler.Subdir.current(), "noarch"],
                new,
                recursive=False,
                channel_relations="disabled",
            )
            for record in (record for records in _answer(asking) for record in records):
                self._offered[record.name.normalized].append((channel, record))

    def _channel_of(self, record: rattler.RepoDataRecord) -> str:
        offered = self._offered[record.name.normalized]
        return next((channel for channel, each in offered if each.url == record.url), offered[0][0])

    def _owner(self, name: str) -> str | None:
        """The first private channel that has it. Everyone knows the names of torch's family."""
        if name == "pytorch" or torch_family.follows_torch(name) or torch_family.is_of_condas_torch(name):
            return None
        return next((each for each, _ in self._offered[name] if not conda_channels.is_public(each)), None)


def _answer(asking: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(asking)
    except SolverError as error:
        lines = str(error).removeprefix("Cannot solve the request because of: ").splitlines()
        # Each line may list every build of a package.
        said = (
            re.sub(r"( \| \S+){2,}", " | ...", line.strip(" │├└─")) for line in lines[:_LINES_OF_A_FAILURE]
        )
        raise Unsolvable(without_secrets(" ".join(said).strip().rstrip("."))) from None
    except Exception as error:  # rattler's errors share no base class
        raise InfraError(without_secrets(f"cannot read the conda channel: {error}")) from None


@functools.cache
def _spec(name: str, version: str, build: str, address: str = "") -> rattler.MatchSpec:
    parts = {"version": version, "build": build, "channel": address}
    given = ",".join(f'{key}="{value}"' for key, value in parts.items() if value)
    return rattler.MatchSpec(f"{name}[{given}]" if given else name)


def _stand_in(name: str, version: str) -> rattler.RepoDataRecord:
    package = rattler.PackageRecord(name, version, rattler.BuildString("wheel"), 0, "noarch")
    file = f"{name}-{version}-wheel.conda"
    return rattler.RepoDataRecord(package, file, f"file:///wheels/noarch/{file}", "file:///wheels")


def _to_json(record: rattler.RepoDataRecord, channel: str) -> CondaRecord:
    # No address: each node fetches from its own mirror, and the checksum proves it the same file.
    noarch = record.noarch
    item: CondaRecord = {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "build_number": record.build_number,
        "subdir": record.subdir,
        "file": record.file_name,
        "size": record.size or 0,
        "sha256": record.sha256.hex() if record.sha256 else None,
        "depends": record.depends,
        "noarch": "python" if noarch.python else "generic" if noarch.generic else None,
        "site_packages": record.python_site_packages_path,
    }
    if channel != FORGE:
        item["channel"] = conda_channels.key(channel)
    if record.md5 and not record.sha256:
        item["md5"] = record.md5.hex()
    return item


def _package(item: CondaRecord) -> rattler.PackageRecord:
    return rattler.PackageRecord(
        name=item["name"],
        version=item["version"],
        build=rattler.BuildString(item["build"]),
        build_number=item["build_number"],
        subdir=item["subdir"],
        noarch=item["noarch"],
        depends=item["depends"],
        sha256=bytes.fromhex(item["sha256"]) if item["sha256"] else None,
        md5=bytes.fromhex(item["md5"]) if "md5" in item else None,
        size=item["size"],
        python_site_packages_path=item["site_packages"],
    )


def _from_json(item: CondaRecord, channel: str) -> rattler.RepoDataRecord:
    base = rattler.Channel(conda_channels.address(channel)).base_url.rstrip("/")
    return rattler.RepoDataRecord(
        _package(item), item["file"], f"{base}/{item['subdir']}/{item['file']}", base
    )


class _InstallProgress(rattler.InstallerReporter):
    def __init__(self, total: int, say: Say) -> None:
        self._total, self._say, self._done = total, say, 0

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._done += 1
        if self._done * 4 // self._total > (self._done - 1) * 4 // self._total:
            self._say(f"{self._done} of {self._total} packages installed")


def install(cache: Cache, records: Records, prefix: Path, say: Say, channels: Sequence[str] = ()) -> None:
    """`channels`: the project's, in which the records' keys are looked up."""
    by_key = {conda_channels.key(each): each for each in (FORGE, *channels)}
    origins = [by_key.get(record.get("channel", FORGE)) for record in records]
    if None in origins:
        raise InfraError(f"the project no longer has the channel of {records[origins.index(None)]['name']}")
    packages = cache.store("conda") / "packages"
    missing = [r for r in records if not (packages / f"{r['name']}-{r['version']}-{r['build']}").exists()]
    download = sum(record["size"] for record in missing) >> 20
    cache.require_space(download * _UNPACKED_PER_PACKED + 200)
    say(f"{download:,} MB to download from {hidden(listed(dict.fromkeys(origins)))}")
    installing = rattler.install(
        [_from_json(record, str(origin)) for record, origin in zip(records, origins, strict=True)],
        prefix,
        cache_dir=packages,
        execute_link_scripts=False,
        reporter=_InstallProgress(len(records), say),  # type: ignore[abstract]
    )
    try:
        asyncio.run(installing)
    except Exception as error:
        raise InfraError(without_secrets(f"cannot install from the conda channel: {error}")) from None
    conda_meta.seal(prefix, [conda_channels.address(str(each)) for each in set(origins)])
