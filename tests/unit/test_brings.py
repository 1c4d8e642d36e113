"""A scenario that brings the release and the backend which show its bug."""

import json

import pytest
from support import matrix, write_scenario

DEFAULT_TORCHES = {"2.1.2", "2.7.1", "2.13.0"}


def planned(*arguments):
    cells = json.loads(matrix("plan", *arguments, "--format", "json").stdout)["cells"]
    return {
        name: tuple({c[axis] for c in cells if c["scenario"] == name} for axis in ("torch", "backend"))
        for name in ("old", "plain")
    }


def test_it_adds_to_the_default_axes_of_that_scenario_alone(tmp_path):
    write_scenario(tmp_path, "old", "", brings={"torch": "1.10", "backends": "gloo-cuda"})
    write_scenario(tmp_path, "plain", "")
    assert planned(tmp_path) == {
        "old": (DEFAULT_TORCHES | {"1.10"}, {"gloo", "nccl", "gloo-cuda"}),
        "plain": (DEFAULT_TORCHES, {"gloo", "nccl"}),
    }
    assert planned(tmp_path, "--torch", "2.7.1")["old"] == ({"2.7.1"}, {"gloo", "nccl", "gloo-cuda"})
    assert planned(tmp_path, "--backend", "gloo")["old"] == (DEFAULT_TORCHES | {"1.10"}, {"gloo"})


@pytest.mark.parametrize(
    ("brings", "message"),
    [
        ({"torch": "/usr/bin/python3"}, "is not a release"),
        ({"torch": "2.7.9"}, "nearest: 2.7.1"),
        ({"backends": "gloo-cda"}, "did you mean 'gloo-cuda'"),
    ],
)
def test_what_cannot_be_brought_is_refused(tmp_path, brings, message):
    refused = matrix("plan", write_scenario(tmp_path, "old", "", brings=brings))
    assert refused.returncode == 2 and "brings" in refused.stderr and message in refused.stderr
