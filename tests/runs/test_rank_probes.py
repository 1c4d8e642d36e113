"""A probe is one module and one line, and what it writes comes back to the run folder."""

import socket

import pytest
from new_probe import copy_with_a_new_probe
from support import run, write_scenario

SECRET = "n0t-f0r-the-d1sk"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = copy_with_a_new_probe(tmp_path_factory.mktemp("probed"))
    forked = write_scenario(folder, "forked", "")
    killed = write_scenario(folder, "killed", "dist.barrier()\nos.kill(os.getpid(), 9)")
    return run(
        folder / "run", forked, killed, env={"PYTHONPATH": str(folder), "ONLY_HERE": SECRET}, cwd=folder
    )


def returned(finished, scenario, attempt=0):
    folder = finished.folder / finished.cell(scenario)["attempts"][attempt]["files"] / "greeter" / "node0"
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_probe_gets_its_settings_and_its_files_come_back(probed):
    files = returned(probed, "forked")
    assert files["rank0.txt"] == files["rank1.txt"] == b"hello, goodbye"
    assert files["numbers.bin"] == bytes(range(256)) * 140_000


def test_what_was_written_before_a_crash_comes_back_from_forked_and_fresh_ranks(probed):
    assert [attempt["fresh"] for attempt in probed.cell("killed")["attempts"]] == [False, True]
    assert [returned(probed, "killed", attempt)["rank0.txt"] for attempt in (0, 1)] == [b"hello"] * 2


def test_secrets_are_masked(probed):
    assert returned(probed, "forked")["host.txt"].decode() == f"{socket.gethostname()} ***\n" * 2


def test_a_link_and_a_file_beyond_the_limit_stay_behind(probed):
    assert not {"link", "huge.bin"} & returned(probed, "forked").keys()
    assert probed.cell("forked")["attempts"][0]["files_left_out"] == 1


def test_a_probes_error_comes_back_and_does_not_reach_the_script(probed):
    cell = probed.cell("forked")
    assert (cell["verdict"], "a bug" in probed.log(cell)) == ("passed", False)
    assert b"a bug of the probe's" in returned(probed, "forked")["errors.txt"]
