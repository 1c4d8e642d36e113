"""What conda has installed in an environment, from the records that it keeps there."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from matrix.core.errors import InputError
from matrix.core.url_secrets import hidden

_METADATA = re.compile(r"lib/[^/]+/site-packages/([^/-]+)[^/]*\.(?:dist|egg)-info")


class CondaPackage(NamedTuple):
    name: str
    url: str
    files: list[str]  # from the environment's root

    @property
    def distributions(self) -> dict[str, str]:
        """The name that pip knows each of its Python packages by, for the path of its metadata."""
        found = filter(None, (_METADATA.match(file) for file in self.files if "-info" in file))
        return {each[0]: canonicalize_name(each[1]) for each in found}


def prefix_of(python: str) -> Path:
    return Path(python).parent.parent


def packages(python: str) -> list[CondaPackage]:
    """List them. An environment that is not conda's has none."""
    found = []
    for file in _records(python):
        try:
            record = json.loads(file.read_bytes())
            url = record.get("url") or f"conda-forge/{file.stem}.conda"
            found.append(CondaPackage(record["name"], url, record.get("files", [])))
        except (OSError, ValueError, KeyError, AttributeError):
            raise InputError(f"{file}: not conda's record of a package") from None
    return found


def versions(python: str, known: Collection[str]) -> dict[str, str]:
    """The version of each package but torch, Python and those that are `known` under pip's names."""
    rows = (file.stem.rsplit("-", 2) for file in _records(python))
    return {
        name: version
        for name, version, _ in rows
        if canonicalize_name(name) not in {*known, "pytorch", "python"}
    }


def seal(prefix: Path, addresses: Collection[str]) -> None:
    """Hide the secrets of those channels in the records, which `conda list` prints."""
    secret = [each for each in addresses if hidden(each) != each]
    for file in prefix.glob("conda-meta/*.json") if secret else ():
        record = json.loads(file.read_bytes())
        file.write_text(
            json.dumps(record | {key: hidden(record.get(key) or "") for key in ("url", "channel")})
        )


def _records(python: str) -> list[Path]:
    return sorted(prefix_of(python).glob("conda-meta/*-*-*.json"))
