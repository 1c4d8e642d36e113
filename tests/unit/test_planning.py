"""The planner."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write_scenario

from matrix.core.errors import InputError
from matrix.core.verdicts import Verdict
from matrix.environments.request import TorchRequest
from matrix.planning.capacity import Need, place
from matrix.planning.cells import plan_cells
from matrix.planning.torches import TorchResolver
from matrix.spec import discovery
from matrix.spec.axes import TorchEntry
from matrix.spec.config import known_backends
from matrix.spec.options import Options

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
BACKENDS = known_backends()
FOUNDING = discovery.select([])


def torch(version):
    return TorchRequest(version, version, "auto")


def some(items):
    return st.lists(st.sampled_from(items), min_size=1, max_size=3, unique_by=id)


@seeded
@given(
    some(FOUNDING),
    some([torch(v) for v in ("1.5.0", "2.1.2", "2.13.0")]),
    some(list(BACKENDS.values())),
    some([1, 2, 3, 8]),
    st.none() | st.integers(1, 3),
)
def test_every_combination_is_one_cell_whose_id_ignores_the_others(
    scenarios, torches, backends, sizes, nodes
):
    cells = plan_cells(scenarios, torches, backends, sizes, nodes)
    assert len({cell.id for cell in cells}) == len(scenarios) * len(torches) * len(backends) * len(sizes)
    for cell in cells:
        (alone,) = plan_cells([cell.scenario], [cell.torch], [cell.backend], [cell.world_size], nodes)
        assert alone.id == cell.id
        assert cell.ruled_out() or cell.need.node_counts()


def test_ids_are_stable_across_releases_of_this_tool():
    scenarios = discovery.select(["leaf-all-gather"])
    assert plan_cells(scenarios, [torch("2.7.1")], [BACKENDS["gloo"]], [2])[0].id == "0209220aebd15eaa"


@seeded
@given(st.integers(1, 12), st.integers(1, 2), st.integers(1, 3), st.lists(st.integers(0, 8), max_size=4))
def test_a_placement_is_found_exactly_when_there_is_room(ranks, slots_per_rank, node_count, sizes):
    node_count = min(node_count, ranks)
    free = {str(number): size for number, size in enumerate(sizes)}
    placed = place(Need(True, ranks, slots_per_rank), node_count, free)
    room = sorted((size // slots_per_rank for size in sizes if size >= slots_per_rank), reverse=True)[
        :node_count
    ]
    assert (placed is not None) == (len(room) == node_count and sum(room) >= ranks)
    if placed:
        assert len(placed) == node_count and sum(placed.values()) == ranks * slots_per_rank
        assert all(0 < slots <= free[node] and slots % slots_per_rank == 0 for node, slots in placed.items())


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.1.2", None),
        ("2.3.1", None),
        ("2.5.1", None),
        ("2.7.1", Verdict.REPRODUCED),
        ("2.8.0", Verdict.UNSUPPORTED),
        ("2.9.1", Verdict.PASSED),
        ("2.9.1.dev20250801", None),
    ],
)
def test_only_measured_steady_claims_set_an_expectation(tmp_path, version, expected):
    affects = [
        {"torch": "2.3", "evidence": "reported"},
        {"torch": "2.5", "intermittent": True},
        {"torch": "2.7"},
    ]
    folder = write_scenario(
        tmp_path, "s", "", affects=affects, refuses=["2.8"], unaffected=[{"torch": ">=2.3"}]
    )
    scenarios = discovery.select([str(folder)])
    assert plan_cells(scenarios, [torch(version)], [BACKENDS["gloo"]], [2])[0].expected(1) is expected


def test_a_fingerprint_follows_the_build():
    (cell,) = plan_cells(FOUNDING[:1], [torch("2.7.1")], [BACKENDS["gloo"]], [2])
    other = replace(cell, torch=replace(cell.torch, source="pypi"))
    assert cell.fingerprint not in (other.fingerprint, replace(cell, options=Options(fresh=True)).fingerprint)


def resolve(*entries):
    found = TorchResolver("auto", online=False).resolve([TorchEntry(label=entry) for entry in entries])
    return [(request.label, request.version) for request in found]


def test_minors_and_ranges_pick_the_newest_patch():
    assert resolve("2.7", "2.10") == [("2.7", "2.7.1"), ("2.10", "2.10.0")]
    assert [label for label, _ in resolve("2.8..2.10")] == ["2.8.0", "2.9.1", "2.10.0"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("2.7.5", "nearest: 2.7.1 and 2.8.0"),
        ("1.2", "nearest: 1.4.0"),
        ("2.10..2.5", "backwards"),
        ("/no/such", "no such"),
    ],
)
def test_a_torch_that_does_not_exist_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        resolve(entry)
