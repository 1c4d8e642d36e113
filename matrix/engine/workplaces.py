"""Where an attempt's ranks run: in a copy of the scenario's folder, or in the user's own."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from matrix.judging.attempts import LEFT_BEHIND
from matrix.spec.scenario import Scenario
from matrix.spec.shell import Shell
from matrix.store.folder import DEFAULT_PARENT
from matrix.text import listed

_MAX_NAMED = 3


@dataclass(frozen=True)
class Workplace:
    files: dict[str, bytes]  # to copy for the attempt
    folder: str  # among those files, or else absolute
    script: str
    notes: list[str] = field(default_factory=list)


def workplace_of(scenario: Scenario, nodes_see_it: bool = True) -> Workplace:
    """`nodes_see_it`: whether each node of the attempt has a bare script, and the user's folder, in place."""
    shell, bundle = scenario.shell, scenario.bundle
    if shell is None:
        names = [os.path.relpath(path, bundle.folder) for path in bundle.left_out]
        notes = [f"too large to copy, so the script did not get {_some(names)}"] if names else []
        return Workplace(bundle.files, "", scenario.definition.script, notes)
    notes = [
        f"{entry} holds a torch, so it did not come first on PYTHONPATH" for entry in shell.other_torches
    ]
    if nodes_see_it:
        return Workplace({}, str(shell.folder), str(shell.script), notes)
    part = "that folder and its own" if shell.copy.whole else "only some of its files: the rest is too large"
    notes.append(f"a node lacks the script or {shell.folder}, so the script ran in a copy of {part}")
    return Workplace(shell.copy.files, shell.copy.folder, shell.copy.script, notes)


def listing(shell: Shell | None, run_folder: Path) -> set[tuple[str, int]]:
    """Of a bare script's working folder. A folder in it looks new once an entry there has come or gone."""
    if shell is None:
        return set()
    folder = shell.folder
    ours = {"__pycache__", DEFAULT_PARENT.name, *Path(os.path.relpath(run_folder, folder)).parts[:1]}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return {(e.name, e.stat().st_mtime_ns if e.is_dir() else 0) for e in entries if e.name not in ours}
    return set()


def note_on_leftovers(before: set[tuple[str, int]], after: set[tuple[str, int]]) -> list[str]:
    names = sorted({name for name, _ in after - before})
    advice = "`matrix new` makes a scenario, which gets a clean copy each time"
    return [f"{LEFT_BEHIND}: {_some(names)}. {advice}"] if names else []


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return listed([*names[:_MAX_NAMED], *([f"{more:,} more"] if more > 0 else [])])
