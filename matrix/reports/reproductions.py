"""The files that show one failing cell under plain torchrun, ready to attach to a report."""

import re
from pathlib import Path, PurePosixPath

from matrix.core.text import wrap
from matrix.reports.excerpts import read_log
from matrix.reports.standalone import standalone_commands
from matrix.store.results import CellResult, Run

_PRINTED_SCRIPT = re.compile(r"^# --- standalone script\n(.*?)^# --- end of script$", re.M | re.S)
_LOG_BYTES = 1 << 20
_LONGEST_NAME = 80


def file_name(*words: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", " ".join(words)).strip("_")[:_LONGEST_NAME] or "finding"


def files_for(run: Run, folder: Path, cell: CellResult, name: str, releases: str) -> dict[str, str]:
    """By path: the script that the check printed, or else its scenario's. Empty if the run has neither."""
    about = run.about(cell.scenario)
    facts = [cell.title, cell.cause.summary() if cell.cause else "", f"Measured: {releases}."]
    head = "".join(wrap(fact, "# ", "#   ") + "\n" for fact in facts if fact)
    if script := _printed_script(folder, cell):
        commands = standalone_commands(run, cell, f"{name}.py")
        return {f"{name}.py": head + "".join(f"# $ {line}\n" for line in commands.splitlines()) + script}
    files = {about.script: about.code, **about.beside}
    if about.project or not all(code is not None and _stays_inside(path) for path, code in files.items()):
        return {}
    files["run.sh"] = f"{head}{standalone_commands(run, cell)}\n"
    return {f"{name}/{path}": code or "" for path, code in files.items()}


def _printed_script(folder: Path, cell: CellResult) -> str | None:
    """The last, which a check prints when it knows most."""
    failed = [attempt for attempt in cell.attempts if attempt.cause]
    for attempt in sorted(failed, key=lambda each: each.shared):
        blamed = attempt.cause.rank if attempt.cause else 0
        for rank in sorted(attempt.ranks, key=lambda each: each.rank != blamed):
            if rank.log and (
                scripts := _PRINTED_SCRIPT.findall(read_log(folder, rank.log, _LOG_BYTES) or "")
            ):
                return str(scripts[-1])
    return None


def _stays_inside(name: str) -> bool:
    """results.json may come from anyone."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts
