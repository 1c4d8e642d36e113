"""matrix findings"""

import itertools
from pathlib import Path

import click

from matrix.cli.expect import scenario_behind
from matrix.core.errors import InputError, did_you_mean
from matrix.core.text import counted, printable, some_of, wrap
from matrix.core.verdicts import Verdict
from matrix.planning.cells import scenario_digest
from matrix.reports import findings, reproductions
from matrix.reports.findings import Fault, History
from matrix.spec.expectations import Ending, Table
from matrix.store.folder import load_run
from matrix.store.results import Run

_KINDS = [ending.value for ending in Ending if ending.verdict in (Verdict.REPRODUCED, Verdict.FLAKY)]


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(_KINDS, case_sensitive=False),
    help="Only this kind of fault.",
)
@click.option("--write", "out", metavar="DIR", type=Path, help="A new folder, for a script for each finding.")
@click.option("--all", "everything", is_flag=True, help="With --write, a script for each failing check.")
def findings_command(
    path: Path, names: tuple[str, ...], kinds: tuple[str, ...], out: Path | None, everything: bool
) -> None:
    """List the faults in a run, by operator or call, and write scripts that show them under torchrun.

    A NAME is a scenario, an operator or a call.
    """
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: is not an empty folder; choose another for --write")
    run = load_run(path)
    faults = _named(findings.faults_among(run.cells, run), names)
    faults = [fault for fault in faults if not kinds or fault.ending.value in kinds]
    history = History(run, _tables(run, {fault.scenario for fault in faults}))
    for ending, members in itertools.groupby(faults, lambda fault: fault.ending):
        texts = [findings.describe(fault, history) for fault in members]
        click.echo("\n".join([f"{findings.WORDS[ending].capitalize()} ({len(texts)})", *texts, ""]))
    ran = sum(cell.verdict.ran for cell in run.cells)
    applicable = sum(cell.verdict is not Verdict.NOT_APPLICABLE for cell in run.cells)
    click.echo(f"{counted(len(faults), 'finding')}; {ran:,} of {counted(applicable, 'cell')} ran.")
    if others := sum(cell.verdict is Verdict.OTHER_FAILURE for cell in run.cells):
        click.echo(
            f"{counted(others, 'cell')} failed in a way that no signature describes: see `matrix report`."
        )
    if out and faults:
        _write(run, path.parent if path.is_file() else path, faults, history, out, everything)


def _named(faults: list[Fault], names: tuple[str, ...]) -> list[Fault]:
    known = {word for fault in faults for word in (fault.scenario, fault.subject) if word}
    for name in set(names) - known:
        raise InputError(f"this run has no finding in '{name}'{did_you_mean(name, known)}")
    return [fault for fault in faults if not names or {fault.scenario, fault.subject} & set(names)]


def _tables(run: Run, names: set[str]) -> dict[str, Table]:
    """Return the expectations of those scenarios that are still what the run ran."""
    today = {name: scenario_behind(run, name) for name in names if run.about(name).group_by}
    return {
        name: each.expectations.table
        for name, each in today.items()
        if each and each.expectations and scenario_digest(each) == run.about(name).digest
    }


def _write(
    run: Run, folder: Path, faults: list[Fault], history: History, out: Path, everything: bool
) -> None:
    taken, lacking = set[str](), []
    for fault in faults:
        stem = reproductions.file_name(fault.ending.value, fault.subject or fault.scenario)
        free = (
            name
            for name in (f"{stem}_{n}" if n > 1 else stem for n in itertools.count(1))
            if name.lower() not in taken
        )
        for cell in findings.plainest_first(fault, history)[: None if everything else 1]:
            name = next(free)
            if files := reproductions.files_for(run, folder, cell, name, history.in_words([cell])):
                taken.add(name.lower())
            else:
                lacking.append(fault.name)
            for file, text in files.items():
                (out / file).parent.mkdir(parents=True, exist_ok=True)
                (out / file).write_text(text, encoding="utf-8")
    click.echo(printable(f"Wrote {counted(len(taken), 'reproduction')} to {out}."))
    if lacking:
        click.echo(wrap(f"The run does not hold all the files of {some_of(list(dict.fromkeys(lacking)))}."))
