"""Going on with an earlier run."""

import os
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.redaction import HIDDEN
from matrix.spec.options import Options
from matrix.store import folder as folders
from matrix.store.results import RunInfo

_PATH_OPTIONS = {"scenarios", "config", "torch", "from_", "to", "waivers", "project", "requirements"}


def find_earlier_run(options: Options) -> tuple[Options, RunInfo]:
    """The options, with `out` as a path, and what that folder says. For a new run, it says nothing."""
    path = None if options.out is None else Path(os.path.expanduser(options.out))
    if options.resume:
        path = path or folders.latest_folder()
    elif path and folders.holds_a_run(path):
        raise InputError(
            f"{path}: already holds a run or its answer; go on with it by --resume, or choose another --out"
        )
    earlier = folders.read_state(path, with_cells=False).info if path and options.resume else RunInfo()
    return replace(options, out=str(path) if path else None), earlier


def carry_over_options(command: str, options: Options, earlier: RunInfo) -> Options:
    """The earlier run's, with the new ones laid over them."""
    stored, given = earlier.options, options.given()
    if stored.get("command", command) != command:
        raise InputError(
            f"{options.out}: is a run of `matrix {stored['command']}`; resume it with that command"
        )
    for name, value in stored.items():
        if name not in given and HIDDEN in str(value):
            flag = name.removeprefix("shell_")
            raise InputError(
                f"--resume: --{flag} may have held a secret, so it was not stored; give it again"
            )
    cwd = stored.get("cwd", os.getcwd())
    if cwd != os.getcwd() and os.path.isdir(cwd) and not _PATH_OPTIONS & set(given):
        options = replace(options, out=os.path.abspath(options.out or ""))
        os.chdir(cwd)  # where its relative paths start
    return options.over(Options.from_json(stored))
