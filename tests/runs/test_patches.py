"""What we change inside a rank is named, recorded and can be left out; --verbose tells what happens."""

import json
import re

import pytest
from support import TORCH, matrix, run, write_scenario

from matrix.rankside.in_rank import patches

LOOKS_AT_ITSELF = """
import ctypes, json
flag = ctypes.c_int()
ctypes.CDLL(None).prctl(37, ctypes.byref(flag), 0, 0, 0)  # PR_GET_CHILD_SUBREAPER
print(json.dumps([flag.value, open("/proc/self/oom_score_adj").read().strip() == "1000"]))
"""
PICKS_A_PORT = """
import datetime, os
import torch.distributed as dist
os.environ["MASTER_PORT"] = "29733"
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=3))
dist.destroy_process_group()
"""
ABANDONS_ITS_RANK = """
import subprocess, sys
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3); raise ValueError('late')"])
"""


@pytest.mark.slow
@pytest.mark.parametrize("skipped", [(), patches.NAMES])
def test_each_patch_is_recorded_and_can_be_left_out(tmp_path, skipped):
    scenarios = tmp_path / "s"
    write_scenario(scenarios, "looks", LOOKS_AT_ITSELF, variants={"fresh": {"fresh": True}})
    write_scenario(scenarios, "port", PICKS_A_PORT, prelude="")
    write_scenario(
        scenarios, "abandons", ABANDONS_ITS_RANK, prelude="", launch="self", error="ValueError: late"
    )
    flags = ["--skip-patch", ",".join(skipped)] if skipped else []
    finished = run(tmp_path / "run", scenarios, *flags, world_size=1, ray=False)
    in_force = {name for cell in finished.cells for name in cell["attempts"][0]["patches"]}
    of_others = {patches.CPU_FOR_CUDA, patches.SEED}  # the stand-in and trials
    of_others |= {patches.NODE_PER_RANK, patches.NCCL_HOST_PER_RANK}  # ranks that share a GPU
    assert in_force == set(patches.NAMES) - {*skipped, *of_others}
    for name in ("looks", "looks/fresh"):
        assert json.loads(finished.log(finished.cell(name)).splitlines()[-1]) == [not skipped] * 2
    verdicts = [finished.cell(name)["verdict"] for name in ("port", "abandons")]
    assert verdicts == (["other-failure", "passed"] if skipped else ["passed", "reproduced"])
    assert ("--skip-patch" in finished.process.stdout) == bool(skipped)  # in the command that runs it again


@pytest.mark.quick
def test_an_unknown_patch_is_refused():
    refused = matrix("plan", "--skip-patch", "adopt-orphan")
    assert refused.returncode == 2 and "did you mean 'adopt-orphans'" in refused.stderr


def test_verbose_tells_of_every_process_and_of_no_secret(tmp_path):
    secret = "correct-horse-battery"
    scenario = write_scenario(tmp_path, "s", "", args=[secret], env={"MY_TOKEN": secret})
    axes = ["--torch", TORCH, "--backend", "gloo", "--world-size", 2]
    told = matrix("--verbose", "run", scenario, *axes, "--out", tmp_path / "run")
    speakers = dict(re.findall(r"^[\d:.]+ \[(\d+)\] matrix\.(?:supervision\.)?(\w+)", told.stderr, re.M))
    assert sorted(each for each in speakers.values() if each.startswith("in_")) == [
        "in_host",
        "in_slot",
        "in_slot",
    ]
    assert "rank 1, process" in told.stderr and "world size 2): passed" in told.stderr
    assert "'***')" in told.stderr and secret not in told.stderr and told.stdout.startswith("scenario ")
