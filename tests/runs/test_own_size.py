"""A command that fixes its own number of ranks."""

import json
import shlex

from support import TORCH, matrix, write_files

from matrix.reports.commands import rerun_command
from matrix.store.folder import load_run

SPAWN = """
import os, sys
open(sys.argv[1], "a").write("start\\n")
import torch.distributed as dist, torch.multiprocessing as mp
def work(rank):
    dist.init_process_group("gloo", rank=rank, world_size=3)
    dist.barrier()
    os._exit(0)
mp.start_processes(work, nprocs=3, start_method="fork")
"""
AS_OFFERED = """
echo start >> "$1"
for rank in $(seq 0 $((PET_NPROC_PER_NODE - 1))); do RANK=$rank python -c 'import os; os.getpid()'; done
"""


def started(tmp_path, command, *arguments):
    project = write_files(tmp_path / "project", {"spawn.py": SPAWN, "offered.sh": AS_OFFERED})
    out, starts = tmp_path / "run", tmp_path / "the starts"
    finished = matrix(command, "--out", out, *arguments, starts, cwd=project, ray=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return load_run(tmp_path / "run")


def test_it_runs_once_a_side_at_its_own_number_and_is_not_run_again_on_resuming(tmp_path):
    run = started(tmp_path, "qualify", "--from", TORCH, "--to", TORCH, "--", "python", "spawn.py")
    assert {cell.world_size for cell in run.cells} == {3}
    assert "world size 3;" in json.loads((tmp_path / "run/qualification.json").read_text())["scope"]
    assert matrix("qualify", "--resume", "--out", tmp_path / "run", ray=False).returncode == 0
    assert (tmp_path / "the starts").read_text().count("start") == 2
    assert {cell.id for cell in load_run(tmp_path / "run").cells} == {cell.id for cell in run.cells}
    again = shlex.split(rerun_command(run, run.cells[0]))[2:]
    planned = matrix("plan", "--format", "json", *again, cwd=tmp_path / "project")
    assert [cell["id"] for cell in json.loads(planned.stdout)["cells"]] == [run.cells[0].id]


def test_one_that_takes_the_number_that_it_is_offered_runs_at_each(tmp_path):
    run = started(
        tmp_path, "run", "--torch", TORCH, "--backend", "gloo", "--no-group", "--", "bash", "offered.sh"
    )
    assert [(cell.world_size, cell.verdict) for cell in run.cells] == [(n, "passed") for n in (1, 2, 4)]
    assert (tmp_path / "the starts").read_text().count("start") == 3
