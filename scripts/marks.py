"""Work out what marks each catalogue entry that is new or has changed, for `qualify --relevant`.

Usage: marks.py [NAME...]. The entries that are named, or all for '*', are worked out again in any case.
"""

import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from matrix.core.grouping import grouped
from matrix.core.place import STAND_IN
from matrix.core.verdicts import Verdict
from matrix.planning.cells import Cell
from matrix.spec.discovery import load_catalogue
from matrix.store.results import Marks
from matrix.upgrade.reach import stored_marks
from matrix.upgrade.reach.marks import marks_in
from matrix.upgrade.reach.recorded_calls import by_row
from matrix.workflows.recording import as_recorded
from matrix.workflows.run import started

# Releases break a call into other operators, and list other checks. Add one that does so in a new way.
RELEASES = ("2.7.1", "2.13.0")


def worked_out(families: list[str], out: Path) -> dict[str, dict[str, Marks]]:
    axes = {"torch": list(RELEASES), "backends": ["gloo", STAND_IN], "world_sizes": [1, 2, 4]}
    given = {"scenarios": families, **axes, "address": "local", "out": str(out)}
    with started("run", given, lambda progress: None) as (plan, runner):
        cells = as_recorded(_one_for_each_row(plan.cells))
        runner.run([cell for cell in cells if not cell.lists_checks])
        runner.run(_a_few_of_each_subject(runner.list_checks([cell for cell in cells if cell.lists_checks])))
    state = runner.folder.state
    if lost := next((cell for cell in state.cells.values() if cell.verdict is Verdict.INFRA_ERROR), None):
        sys.exit(f"{lost.scenario} could not be recorded, so nothing is stored: {lost.reason}")
    return marks_in(state.as_run(), by_row(state.cells.values()))


def _one_for_each_row(cells: list[Cell]) -> list[Cell]:
    """Take two ranks on gloo where the entry allows that. One that needs a GPU gets the stand-in."""
    usable = (c for c in cells if not c.ruled_out() and len({*c.torches}) == 1 and c.torch.label in RELEASES)
    rows = grouped(((cell.scenario, cell.params, cell.torch), cell) for cell in usable)
    return [min(own, key=lambda c: (c.backend.is_stand_in, c.world_size != 2)) for own in rows.values()]


def _a_few_of_each_subject(checks: list[Cell]) -> list[Cell]:
    """Take three forward ones, if possible of those that pass, and so show all its operators."""
    forward = (check for check in checks if check.params.get("phase") != "backward")
    subjects = grouped(
        ((c.listed_by, c.params.get(c.scenario.definition.group_by or "")), c) for c in forward
    )
    best = ([c for c in own if c.expected(nodes=1) is Verdict.PASSED] or own for own in subjects.values())
    return list({own[at]: None for own in best for at in (0, len(own) // 2, -1)})


def main(patterns: list[str]) -> None:
    catalogue, entries = load_catalogue(), dict(stored_marks.stored())
    named = [row for row in catalogue if any(fnmatchcase(row.name.family, each) for each in patterns)]
    changed = [row for row in catalogue if stored_marks.current_marks(row) is None]
    if families := sorted({row.name.family for row in (*named, *changed)}):
        with tempfile.TemporaryDirectory() as folder:
            found = worked_out(families, Path(folder))
        for row in (row for row in catalogue if row.name.family in families):
            entries[row.name] = {"code": stored_marks.code_of(row), "marks": found.get(row.name, {})}
            print(f"{row.name}: {found.get(row.name, {}).get('') or len(found.get(row.name, {}))}")
    stored_marks.FILE.write_text(stored_marks.as_text({row.name: entries[row.name] for row in catalogue}))


if __name__ == "__main__":
    main(sys.argv[1:])
