"""Where the `matrix` command begins. Under `PYTHONPATH=.`, a project's matrix.py would hide our package."""

import os
import sys


def main() -> None:
    theirs = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    sys.path.sort(key=lambda entry: os.path.abspath(entry) in theirs)

    from matrix.cli import main as command

    command.main()
