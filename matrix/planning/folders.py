"""Where an attempt's ranks run: in a copy of the scenario's folder, or in the user's own."""

import os
from dataclasses import dataclass, field

from matrix.core.text import some_of
from matrix.spec.scenario import Scenario


@dataclass(frozen=True)
class WorkingFolder:
    files: dict[str, bytes]  # to copy for the attempt
    path: str = ""  # among those files, or else absolute
    script: str | None = None  # a bare script, as it is named from there
    notes: list[str] = field(default_factory=list)


def working_folder_of(scenario: Scenario, nodes_see_it: bool = True) -> WorkingFolder:
    """`nodes_see_it`: whether each node of the attempt has a bare script, and the user's folder, in place."""
    shell, bundle = scenario.shell, scenario.bundle
    if scenario.project:  # which reaches a node once, and not with each attempt
        return WorkingFolder({})
    if shell is None:
        names = [os.path.relpath(path, bundle.folder) for path in bundle.left_out]
        notes = [f"too large to copy, so the script did not get {some_of(names)}"] if names else []
        return WorkingFolder(bundle.files, notes=notes)
    notes = [
        f"{entry} holds a torch, so it did not come first on PYTHONPATH" for entry in shell.other_torches
    ]
    if nodes_see_it:
        return WorkingFolder({}, str(shell.folder), str(shell.script), notes)
    part = "that folder and its own" if shell.copy.whole else "only some of its files: the rest is too large"
    notes.append(f"a node lacks the script or {shell.folder}, so the script ran in a copy of {part}")
    return WorkingFolder(shell.copy.files, shell.copy.folder, shell.copy.script, notes)
