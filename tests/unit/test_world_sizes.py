"""Which world sizes a job runs at, by what it does with those that it is offered."""

import pytest

from matrix.core.redaction import Redactor
from matrix.core.verdicts import Verdict
from matrix.engine.records import blank_result
from matrix.planning.plan import make_plan
from matrix.store.folder import RunFolder, load_run
from matrix.store.results import Attempt, Initialised
from matrix.workflows.world_sizes import at_their_own_sizes


class Offers:
    """In place of a runner. `takes` maps an offer to the group that the job forms, if it gets that far."""

    def __init__(self, path, takes):
        self.folder, self.batches, self._takes = RunFolder(path, Redactor()), [], takes

    def run(self, cells):
        self.batches.append(cells)
        for cell in cells:
            size, result = self._takes.get(cell.world_size), blank_result(cell)
            groups = [Initialised(backend="gloo", world_size=size)] if size else []
            result.attempts = [
                Attempt(verdict=Verdict.OTHER_FAILURE, seconds=1, fresh=True, initialised=groups)
            ]
            self.folder.record(result)

    def result(self, cell):
        return self.folder.state.cells[cell.id]

    def say(self, text):
        pass


def settled(folder, takes, **options):
    given = {"args": ["python", "-V"], "project": str(folder), "backends": ["gloo"], **options}
    plan = make_plan({"from_": "2.7.1", "to": "2.13.0", **given}, online=False)
    runner = Offers(folder, takes)
    cells = at_their_own_sizes(runner, plan.cells)
    runner.folder.finish()
    return cells, runner.batches


@pytest.mark.parametrize(
    ("takes", "sizes"),
    [
        ({1: 3}, [3]),
        ({1: 1, 2: 1}, [1]),
        ({2: 2, 4: 2}, [2]),  # it refuses to start with too few devices
        ({1: 1, 2: 2, 4: 2}, [1, 2]),
        ({1: 1, 2: 2, 4: 4}, [1, 2, 4]),
        ({}, [1, 2, 4]),
    ],
)
def test_a_job_keeps_the_sizes_that_it_takes(tmp_path, takes, sizes):
    cells, batches = settled(tmp_path, takes)
    assert [(cell.torch.label, cell.world_size) for cell in cells] == [
        (torch, size) for torch in ("2.7.1", "2.13.0") for size in sizes
    ]
    assert all([cell.torch.label for cell in batch] == ["2.7.1", "2.13.0"] for batch in batches)
    assert {cell.world_size for cell in load_run(tmp_path).cells} <= set(sizes)


def test_the_readers_of_one_checkpoint_run_together(tmp_path):
    cells, (batch,) = settled(tmp_path, {1: 3}, write="{handoff}", read="{handoff}")
    assert [(cell.writer.label, cell.torch.label) for cell in batch] == [
        ("2.7.1", "2.7.1"),
        ("2.7.1", "2.13.0"),
    ]
    assert [cell.world_size for cell in cells] == [3] * 4
