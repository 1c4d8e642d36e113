"""Decide an upgrade from what is stored. `qualify` ends in the same way, so the two cannot differ."""

import os
from pathlib import Path
from typing import NamedTuple

from matrix.core.errors import InputError
from matrix.planning.overrides import lay_over_stored
from matrix.spec.config import load_options
from matrix.spec.options import Given
from matrix.spec.waivers import load_waivers
from matrix.store import folder as folders
from matrix.store.decisions import Qualification
from matrix.upgrade.decision import assess
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.sides import Side, labels_named


class Decided(NamedTuple):
    qualification: Qualification
    target: Side
    folder: Path
    file: str = folders.QUALIFICATION

    def saved(self) -> "Decided":
        text = self.qualification.model_dump_json(indent=1) + "\n"
        folders.write_whole(self.folder / self.file, text)
        return self


def compare(
    first: Path, second: Path, old: str | None, target: str | None, out: Path | None, given: Given
) -> Decided:
    """`old` and `target` pick a torch of the first run and of the second."""
    before, after, options = _side(first, old, "--from"), _side(second, target, "--to"), load_options(given)
    lay_over_stored(after.run, before.run, options)
    reach = None
    if after.folder and after.run.options.get("relevant"):
        reach = Reach.of(folders.read_state(after.folder / folders.RECORDING), after.label)
    qualification = assess(before, after, load_waivers(options.waivers), reach).qualification
    if out and os.path.lexists(out / folders.QUALIFICATION):
        raise InputError(f"{out}: already holds a {folders.QUALIFICATION}; choose another --out")
    return Decided(qualification, after, folders.make_folder(out)).saved()


def _side(path: Path, wanted: str | None, flag: str) -> Side:
    run = folders.load_run(path)
    labels = run.labels if wanted is None else labels_named(run, wanted)
    if len(labels) != 1:
        problem = f"has no single torch '{wanted}'" if wanted else f"needs {flag} to pick a torch"
        raise InputError(f"{path}: {problem}; it holds {', '.join(run.labels) or 'none'}")
    return Side(run, labels[0], path.parent if path.is_file() else path)
