"""Going on with an earlier run."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.redaction import HIDDEN
from matrix.spec.options import OPTIONS, Given
from matrix.store import folder as folders
from matrix.store.results import RunInfo


@contextlib.contextmanager
def resumed(command: str, given: Given) -> Iterator[tuple[Given, RunInfo]]:
    """Yields the earlier run's options with the new ones laid over them, and what that run says of itself.

    Its relative paths start in its own working folder, so that is ours meanwhile, unless new paths are given.
    """
    path = Path(os.path.expanduser(given["out"])) if "out" in given else None
    if given.get("resume"):
        path = path or folders.latest_folder()
    elif path and folders.holds_a_run(path):
        raise InputError(
            f"{path}: already holds a run or its answer; go on with it by --resume, or choose another --out"
        )
    earlier = folders.read_state(path, with_cells=False).info if path and given.get("resume") else RunInfo()
    if (other := earlier.options.get("command", command)) != command:
        raise InputError(f"{path}: is a run of `matrix {other}`; resume it with that command")
    kept = {name: value for name, value in earlier.options.items() if name in OPTIONS and name not in given}
    for flag in (OPTIONS[name].flag for name, value in kept.items() if HIDDEN in str(value)):
        what = "what followed --" if flag == "--" else flag
        raise InputError(f"--resume: {what} may have held a secret, so it was not stored; give it again")
    here = os.getcwd()
    there = earlier.options.get("cwd", here)
    if not os.path.isdir(there) or any(OPTIONS[name].is_a_path for name in given.keys() - {"out"}):
        there = here
    out = {"out": str(path if there == here else path.absolute())} if path else {}
    os.chdir(there)
    try:
        yield kept | given | out, earlier
    finally:
        with contextlib.suppress(OSError):
            os.chdir(here)
