"""matrix expect"""

from collections import Counter
from pathlib import Path

import click

from matrix.core.errors import InputError
from matrix.core.text import counted, some_of, wrap
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import was_skipped
from matrix.judging.endings import release_under, row_of, table_of
from matrix.planning.cells import scenario_digest
from matrix.spec import discovery
from matrix.spec.expectations import Expectations, Table, as_text
from matrix.spec.scenario import Scenario
from matrix.store.folder import load_run, write_whole
from matrix.store.results import CellResult, Run

_HOW_TO_BEGIN = "add `expectations: expectations.csv` to its scenario.yaml, and run this again"


@click.command()
@click.argument("paths", metavar="RUN...", nargs=-1, required=True, type=Path)
def expect_command(paths: tuple[Path, ...]) -> None:
    """Record the verdicts of runs as their scenarios' expectations.

    They go into the table that each scenario's `expectations` key names. What the runs do not cover stays.
    """
    cells: dict[Path, list[CellResult]] = {}
    without_a_table, edited = dict[str, None](), dict[str, None]()
    for run in map(load_run, paths):
        for name, own in run.by_scenario.items():
            scenario = scenario_behind(run, name)
            if scenario is None or scenario.expectations is None:
                without_a_table[name] = None
                continue
            cells.setdefault(scenario.expectations.path.resolve(), []).extend(own)
            if run.about(name).digest != scenario_digest(scenario):
                edited[name] = None
    if not cells:
        names = some_of(list(without_a_table)) or "these runs"
        raise InputError(f"no scenario folder with a table was found for {names}; {_HOW_TO_BEGIN}")
    # All are read before any is written, so that a damaged one changes nothing.
    tables = {path: Expectations(path).table if path.exists() else {} for path in cells}
    for path, table in tables.items():
        summary = _lay_over(table, cells[path])
        write_whole(path, as_text(table))
        click.echo(wrap(f"{path}: {summary}."))
    if edited:
        click.echo(wrap(f"Warning: {some_of(list(edited))} was edited after it ran."))
    if without_a_table:
        click.echo(wrap(f"Left out, having no table: {some_of(list(without_a_table))}."))


def scenario_behind(run: Run, name: str) -> Scenario | None:
    about = run.about(name)
    return discovery.find_again(name, about.selector, about.built_in, str(run.options.get("cwd", "")))


def _lay_over(table: Table, cells: list[CellResult]) -> str:
    counts = Counter[str]()
    for row, endings in table_of(cells).items():
        known = table.setdefault(row, {})
        for release, ending in endings.items():
            counts[
                "new" if release not in known else "as before" if known[release] is ending else "changed"
            ] += 1
        known |= endings
    for cell in filter(was_skipped, cells):  # what it once showed is no longer measured
        if measured_on := release_under(cell):
            table.get(row_of(cell), {}).pop(measured_on, None)
    parts = [f"{counts[word]:,} {word}" for word in ("new", "changed", "as before")]
    if undescribed := sum(any(a.verdict is Verdict.OTHER_FAILURE for a in cell.attempts) for cell in cells):
        parts.append(f"and {counted(undescribed, 'other-failure')} left out, which no signature describes")
    return ", ".join(parts)
