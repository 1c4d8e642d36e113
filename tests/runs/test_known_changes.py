"""The catalogue's deliberate changes, on real releases."""

import json

import pytest
from support import run

from matrix.spec.discovery import select
from matrix.store.decisions import RootCause
from matrix.store.folder import load_run
from matrix.upgrade.causes.known import with_its_entry


@pytest.mark.slow
def test_each_change_shows_each_cure_holds_and_each_error_names_its_own_entry(tmp_path):
    names = ["changes", "compile-ddp-float-output"]
    run(tmp_path / "run", *names, torch="2.13.0", ray=False)
    cells = {cell.scenario: cell for cell in load_run(tmp_path / "run").cells}
    assert not [name for name, cell in cells.items() if cell.verdict is not cell.expected]
    for entry in select(names):
        if not (entry.name.variant or entry.definition.error[0].wrong_result):
            new = cells[entry.name]
            old = new.model_copy(update={"torch_version": "2.1.2", "cause": None, "attempts": []})
            cause = RootCause(scenario="job", kind="behaviour", summary="It fails.")
            assert with_its_entry(cause, old, new, new.cause).known == entry.name


@pytest.mark.slow
def test_a_change_does_not_block_a_qualification(tmp_path):
    names = ["cosine-resumed-rate", "all-gather-empty-tensor"]
    run(
        tmp_path / "run",
        *names,
        "--from",
        "2.7.1",
        "--to",
        "2.13.0",
        command="qualify",
        torch=None,
        ray=False,
    )
    answer = json.loads((tmp_path / "run" / "qualification.json").read_text())
    assert (answer["decision"], answer["changes"]) == ("go", [])
