"""The Python commands on a job's PATH.

Its packages and our hooks reach Python through PYTHONPATH, which commands such as `PYTHONPATH=src torchrun …`
replace. So each command is a small script that puts them back before it runs the real one.
"""

import contextlib
import os
import shlex
from pathlib import Path

from matrix.supervision.keepers import BOOT_FOLDER

_SCRIPT = """#!/bin/sh
case ":$PYTHONPATH:" in
  *:{ours}:*) ;;
  *) export PYTHONPATH={ours}"${{PYTHONPATH:+:$PYTHONPATH}}"{packages} ;;
esac
exec {real} "$@"
"""


def write_commands(folder: str, python: str, import_path: list[str]) -> None:
    commands = dict.fromkeys(["python", "python3"], python)
    for source in [*(Path(entry, "bin") for entry in import_path), Path(python).parent]:
        for path in source.iterdir() if source.is_dir() else ():
            if path.name not in commands and (source != Path(python).parent or _starts_python(path)):
                commands[path.name] = str(path)
    os.mkdir(folder)
    ours, packages = shlex.quote(str(BOOT_FOLDER)), "".join(f":{shlex.quote(entry)}" for entry in import_path)
    for name, real in commands.items():
        Path(folder, name).write_text(_SCRIPT.format(ours=ours, packages=packages, real=shlex.quote(real)))
        Path(folder, name).chmod(0o755)


def _starts_python(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(300)
        return path.name.startswith("python") or (start.startswith(b"#!") and b"python" in start)
    return False
