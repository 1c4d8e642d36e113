"""The terminal's table at 100 columns."""

import re

import pytest
from builders import cell, run_of

from matrix.reports import table

LONG_NAME = "pipeline-shape-inference-updates-buffers"


def grid_of(count):
    releases = [f"2.{minor}.0" for minor in range(10, 10 + count)]
    cells = [cell("reproduced", LONG_NAME, torch) for torch in releases]
    cells += [cell("untested", "short", torch, backend) for torch in releases for backend in ("gloo", "nccl")]
    return releases, table.grid(run_of(*cells))


@pytest.mark.parametrize(("releases", "tables"), [(1, 1), (3, 1), (4, 1), (8, 2), (13, 3)])
def test_every_release_and_name_is_shown_in_few_tables(releases, tables):
    labels, text = grid_of(releases)
    assert max(map(len, text.splitlines())) <= 100
    assert re.findall(r"2\.\d+\.0", text) == labels and text.count("untested") == releases
    first_column = "".join(line.split()[0] for line in text.splitlines() if line)
    assert first_column.count("scenario") == first_column.count(LONG_NAME) == tables
