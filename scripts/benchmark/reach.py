"""How often --relevant matches the right jobs, and what it saves."""

import ast
import shutil
from pathlib import Path

import yaml
from benchmark.ways import MATRIX, seconds_of

from matrix.store.decisions import Qualification, load_qualification
from matrix.store.folder import RECORDING, read_state
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.reach.recorded_calls import ScenarioRow

JOBS = Path(__file__).resolve().parents[2] / "tests" / "reach_jobs" / "jobs.py"


def meant_for() -> dict[str, list[str]]:
    functions = (node for node in ast.parse(JOBS.read_text()).body if isinstance(node, ast.FunctionDef))
    return {
        each.name: list(map(ast.literal_eval, mark.args))
        for each in functions
        for mark in each.decorator_list
        if isinstance(mark, ast.Call)
    }


def count_matches(scratch: Path, old: str, new: str) -> None:
    wanted = meant_for()
    found, out, _ = qualify_jobs(scratch, "all", list(wanted), old, new, "--relevant")
    assert found.reach, found.warnings
    reached = entries_reached(out, list(wanted))
    pairs = [(job, entry) for job, names in wanted.items() for entry in names]
    missed = [f"{job}: {entry}" for job, entry in pairs if entry not in reached[job]]
    print(f"reach: {len(pairs) - len(missed)} of {len(pairs)} entries are matched by their job", *missed)
    ordinary = [(job, entry) for job, names in wanted.items() if not names for _, entry in pairs]
    wrong = [f"{job}: {entry}" for job, entry in ordinary if entry in reached[job]]
    print(f"  {len(wrong)} of {len(ordinary)} pairs of an ordinary job and such an entry are matched", *wrong)


def entries_reached(run: Path, jobs: list[str]) -> dict[str, set[str]]:
    """By each job on its own."""
    state = read_state(run / RECORDING)
    entries = [cell for cell in state.cells.values() if state.info.scenarios[cell.scenario].built_in]
    rows = {ScenarioRow.of(cell.scenario, cell.params) for cell in entries if "/" not in cell.scenario}
    reached: dict[str, set[str]] = {}
    for job in jobs:
        own = [cell for cell in state.cells.values() if cell.scenario.endswith(f"/{job}")]
        reach = Reach(state.as_run(), [*own, *entries])
        reached[job] = {row.scenario for row in rows if reach.link_to(row)}
    return reached


def against_the_whole(scratch: Path, old: str, new: str) -> None:
    found, _, seconds = qualify_jobs(scratch, "relevant", ["plain_ddp"], old, new, "--relevant")
    whole, _, longer = qualify_jobs(scratch, "whole", ["plain_ddp"], old, new, "*")
    print(f"relevant: {found.decision} with {len(found.exposure)} exposures in {seconds:.0f} s")
    print(f"  {seconds / longer:.2f}x the whole, which is {whole.decision} after {longer:.0f} s")


def qualify_jobs(
    scratch: Path, name: str, jobs: list[str], old: str, new: str, *more: str
) -> tuple[Qualification, Path, float]:
    folder, out = scratch / name / "job", scratch / name / "run"
    folder.mkdir(parents=True)
    shutil.copy(JOBS, folder)
    keys = {"title": "job", "script": JOBS.name, "variants": {job: {"args": [job]} for job in jobs}}
    (folder / "scenario.yaml").write_text(yaml.safe_dump(keys | {"args": jobs[:1]}))
    words = ["qualify", *(f"{folder}/{job}" for job in jobs), *more, "--from", old, "--to", new]
    words += ["--world-size", "2", "--address", "local", "--out", str(out)]
    seconds = seconds_of([*MATRIX, *words], check=False)
    found = load_qualification(out)
    assert found is not None
    return found, out, seconds
