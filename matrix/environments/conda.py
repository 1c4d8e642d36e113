"""conda-forge through rattler: CPU builds of torch, and the Python for every other kind."""

import asyncio
import os
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from matrix.core.errors import InfraError
from matrix.environments.cache import Cache, Say
from matrix.environments.request import CondaRecord

Records = list[CondaRecord]
_UNPACKED_PER_PACKED = 5


def _channel() -> str:
    return os.environ.get("MATRIX_CONDA_CHANNEL", "conda-forge")


def solve(cache: Cache, specs: list[str]) -> Records | None:
    """Choose packages, or return None if the channel has none that fit. One out of reach is an error."""
    gateway = rattler.Gateway(cache_dir=cache.store("conda") / "repodata")
    virtual = rattler.VirtualPackage.detect()
    try:
        solved = asyncio.run(rattler.solve([_channel()], specs, gateway=gateway, virtual_packages=virtual))
    except SolverError:
        return None
    except Exception as error:  # rattler's errors share no base class
        raise InfraError(f"cannot read the conda channel: {error}") from error
    return [_to_json(record) for record in sorted(solved, key=lambda record: record.file_name)]


def _to_json(record: rattler.RepoDataRecord) -> CondaRecord:
    # No address: each node fetches from its own mirror, and the checksum proves it the same file.
    noarch = record.noarch
    return {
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


def _from_json(item: CondaRecord) -> rattler.RepoDataRecord:
    package = rattler.PackageRecord(
        name=item["name"],
        version=item["version"],
        build=rattler.BuildString(item["build"]),
        build_number=item["build_number"],
        subdir=item["subdir"],
        noarch=item["noarch"],
        depends=item["depends"],
        sha256=bytes.fromhex(item["sha256"]) if item["sha256"] else None,
        size=item["size"],
        python_site_packages_path=item["site_packages"],
    )
    base = rattler.Channel(_channel()).base_url.rstrip("/")
    return rattler.RepoDataRecord(package, item["file"], f"{base}/{item['subdir']}/{item['file']}", base)


class _InstallProgress(rattler.InstallerReporter):
    def __init__(self, total: int, say: Say) -> None:
        self._total, self._say, self._done = total, say, 0

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._done += 1
        if self._done * 4 // self._total > (self._done - 1) * 4 // self._total:
            self._say(f"{self._done} of {self._total} packages installed")


def install(cache: Cache, records: Records, prefix: Path, say: Say) -> None:
    packages = cache.store("conda") / "packages"
    missing = [r for r in records if not (packages / f"{r['name']}-{r['version']}-{r['build']}").exists()]
    download = sum(record["size"] for record in missing) >> 20
    cache.require_space(download * _UNPACKED_PER_PACKED + 200)
    say(f"{download:,} MB to download from conda-forge")
    installing = rattler.install(
        [_from_json(record) for record in records],
        prefix,
        cache_dir=packages,
        execute_link_scripts=False,
        reporter=_InstallProgress(len(records), say),  # type: ignore[abstract]
    )
    try:
        asyncio.run(installing)
    except Exception as error:
        raise InfraError(f"cannot install from the conda channel: {error}") from error
