"""What earlier scans have worked out. It is kept under the scanner's own digest, so no other reads it."""

import contextlib
import os
import pickle
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from matrix.core.digests import digest
from matrix.rankside import api_facts


@cache
def _scanner() -> str:
    folders = Path(__file__).parent, Path(api_facts.__file__).parent
    files = sorted(file for folder in folders for file in folder.glob("*.py"))
    return digest([sha256(file.read_bytes()).hexdigest() for file in files], sys.version_info[:2])


class Memo:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def get(self, *key: object) -> Any:
        with contextlib.suppress(OSError, pickle.UnpicklingError, EOFError):
            return pickle.loads(self._path(key).read_bytes())

    def put(self, value: object, *key: object) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._path(key).with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(value))
        partial.replace(self._path(key))

    def _path(self, key: tuple[object, ...]) -> Path:
        return self._folder / digest(_scanner(), *key, length=24)
