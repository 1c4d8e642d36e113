"""What a rank's variables say of its GPUs and of its place among the ranks."""

import itertools

import pytest

from matrix.rankside.in_rank.own_gpus import confined
from matrix.supervision.variables import node_variables


def test_ranks_get_the_cells_gpus_one_each_however_the_job_numbers_them():
    for own in (list(each) for size in (1, 2, 3) for each in itertools.permutations("01234", size)):
        counted_from = ([str(first + at) for at in range(len(own))] for first in (0, len(own) * 6))
        for names in (own, *counted_from):
            assert sorted(confined(name, own) for name in names) == sorted(own)
            assert sorted(confined(",".join(names), own).split(",")) == sorted(own)
        assert confined(",".join(own), own) == confined(None, own) == ",".join(own)


@pytest.mark.parametrize(
    ("wanted", "own", "given"),
    [
        ("0,1,2,3", ["4", "5"], "4,5"),
        ("0, 1", ["GPU-a", "GPU-b"], "GPU-a,GPU-b"),
        ("0", [], ""),
        ("", ["4"], ""),
        ("-1", ["4"], "-1"),
    ],
)
def test_a_job_gets_no_more_gpus_than_its_cell_has_and_may_hide_them(wanted, own, given):
    assert confined(wanted, own) == given


def test_the_launcher_that_started_ray_says_nothing_to_a_rank(monkeypatch):
    withheld = "SLURM_NTASKS SLURM_PROCID SLURM_JOB_ID OMPI_COMM_WORLD_RANK PMI_SIZE MPI_LOCALRANKID".split()
    kept = ["SLURM_TMPDIR", "SLURM_CPUS_PER_TASK", "OMPI_MCA_btl"]
    for name in withheld + kept:
        monkeypatch.setenv(name, "1")
    assert node_variables.__wrapped__().keys() & {*withheld, *kept} == set(kept)
