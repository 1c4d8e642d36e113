"""The Python commands on a job's PATH.

Its packages and our hooks reach Python through PYTHONPATH, which commands such as `PYTHONPATH=src torchrun …`
replace. So each command is a small script that puts them back before it runs the real one.
sys.executable is such a script too, for the code that starts Python with a PYTHONPATH of its own.
"""

import contextlib
import os
import shlex
from pathlib import Path

from matrix.supervision.keepers import BOOT_FOLDER

_SCRIPT = """#!/bin/sh
case ":$PYTHONPATH:" in
  *:{ours}:*) ;;
  *) export PYTHONPATH={ours}"${{PYTHONPATH:+:$PYTHONPATH}}":{folders} ;;
esac
export MATRIX_SITE_FOLDERS={folders} MATRIX_PYTHON={python}
exec {real} "$@"
"""


def write_commands(folder: str, python: str, import_path: list[str]) -> None:
    commands = dict.fromkeys(["python", "python3"], python)
    for source in [*(Path(entry, "bin") for entry in import_path), Path(python).parent]:
        for path in source.iterdir() if source.is_dir() else ():
            if path.name not in commands and (source != Path(python).parent or _starts_python(path)):
                commands[path.name] = str(path)
    os.mkdir(folder)
    words = {"ours": str(BOOT_FOLDER), "folders": os.pathsep.join(import_path), "python": f"{folder}/python"}
    for name, real in commands.items():
        quoted = {key: shlex.quote(word) for key, word in (words | {"real": real}).items()}
        Path(folder, name).write_text(_SCRIPT.format_map(quoted))
        Path(folder, name).chmod(0o755)


def _starts_python(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(300)
        return path.name.startswith("python") or (start.startswith(b"#!") and b"python" in start)
    return False
