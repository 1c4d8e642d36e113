"""What a wheel file or an interpreter of the user's holds, found without importing torch."""

import json
import os
import subprocess
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from matrix.core.digests import digest
from matrix.core.errors import InputError
from matrix.environments.cache import is_a_build

# Runs under the user's Python, of any age.
_DESCRIBE = """
import glob, importlib.util, json, os, sys
spec = importlib.util.find_spec("torch")
folder = spec and spec.origin and os.path.dirname(spec.origin)
about = {}
if folder:
    exec(open(os.path.join(folder, "version.py")).read(), about)
files = glob.glob(folder + "/lib/libtorch*") if folder else []
files += [file for entry in sys.path[1:] for end in ("-info", ".py", ".pth") if glob.glob(entry + "/*-info")
          for file in glob.glob(entry + "/*" + end) if os.path.exists(file)]
print(json.dumps([about.get("__version__"), sys.version_info[:3],
                  sorted((os.path.basename(f), os.stat(f).st_size, os.stat(f).st_mtime) for f in files)]))
"""
_SITE_FOLDERS = """
import glob, json, sys
print(json.dumps([entry for entry in sys.path[1:] if glob.glob(entry + "/*-info")]))
"""


def interpreter_in(path: Path) -> Path:
    """Find the Python without resolving links: the link in a virtual environment is what selects it."""
    candidates = [path / "bin" / "python", path / "bin" / "python3"] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return Path(os.path.abspath(candidate))
    raise InputError(f"{path}: not a Python, nor an environment with bin/python")


class Described(NamedTuple):
    torch: str
    python: str  # such as 3.12.1
    contents: str  # a digest that changes when its packages do


def site_folders(python: str) -> list[str]:
    """The folders in which ranks find installed packages. A build of ours never sees the user's."""
    flags = ["-B", "-E", "-s"] if is_a_build(Path(python).parent.parent) else ["-B"]
    said = subprocess.run(
        [python, *flags, "-c", _SITE_FOLDERS], capture_output=True, text=True, cwd="/", check=True
    )
    return list(json.loads(said.stdout.splitlines()[-1]))


def versions(python: str) -> dict[str, str]:
    """The version of each package that an interpreter has. uv would miss those of the system's."""
    return versions_in(*site_folders(python))


def versions_in(*folders: str) -> dict[str, str]:
    about = [each.metadata for each in metadata.distributions(path=list(folders))]
    return {canonicalize_name(each["Name"]): each["Version"] for each in reversed(about) if "Name" in each}


def describe_interpreter(python: Path) -> Described:
    try:
        said = subprocess.run(
            [python, "-B", "-c", _DESCRIBE], capture_output=True, text=True, timeout=60, cwd="/", check=True
        )
        version, python_version, files = json.loads(said.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(f"{python}: does not run as a Python") from None
    if version is None:
        raise InputError(f"{python}: has no torch; install one there, or name a release such as 2.7.1")
    if python_version < [3, 7]:
        raise InputError(f"{python}: ranks need Python 3.7 or later")
    return Described(version, ".".join(map(str, python_version)), digest(version, files))


def describe_wheel(path: Path) -> tuple[str, str]:
    try:
        name, version, _, _ = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as wheel:
            contents = digest([(item.filename, item.CRC, item.file_size) for item in wheel.infolist()])
    except (OSError, InvalidWheelFilename, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a readable wheel: {error}") from None
    if name != "torch":
        raise InputError(f"{path}: is a wheel of {name}, not of torch")
    return str(version), contents
