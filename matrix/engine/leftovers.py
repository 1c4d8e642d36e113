"""What a bare script leaves in the user's folder, where later attempts find it."""

import contextlib
import os
from pathlib import Path

from matrix.core.codes import Notes
from matrix.core.text import some_of
from matrix.spec.shell import Shell
from matrix.store.folder import DEFAULT_PARENT


def listing(shell: Shell | None, run_folder: Path) -> set[tuple[str, int]]:
    """Of a bare script's working folder. A folder in it looks new once an entry there has come or gone."""
    if shell is None:
        return set()
    folder = shell.folder
    ours = {"__pycache__", DEFAULT_PARENT.name, *Path(os.path.relpath(run_folder, folder)).parts[:1]}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return {(e.name, e.stat().st_mtime_ns if e.is_dir() else 0) for e in entries if e.name not in ours}
    return set()


def note_on_leftovers(before: set[tuple[str, int]], after: set[tuple[str, int]]) -> Notes:
    names = sorted({name for name, _ in after - before})
    advice = "`matrix new` makes a scenario, which gets a clean copy each time"
    fact = "the script wrote into its working folder, where later attempts find it"
    return {f"{fact}: {some_of(names)}. {advice}": "left-behind"} if names else {}
