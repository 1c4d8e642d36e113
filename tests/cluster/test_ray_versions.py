"""What happens beside a Ray or a Python other than ours."""

import platform
import shlex
import sys

import pytest
import ray._private.node
import ray._private.state
from support import REPOSITORY

from matrix.cluster import mismatch, ray_internals
from matrix.core.errors import InfraError


def advice(cluster_ray, cluster_python):
    """From Ray's own complaint."""
    from ray._private.utils import check_version_info

    with pytest.raises(RuntimeError) as refusal:
        check_version_info({"ray_version": cluster_ray, "python_version": cluster_python}, "node")
    facts, _, command = mismatch.advice(str(refusal.value), ray.__version__).partition("\n")
    assert f"it has Ray {cluster_ray} on Python {cluster_python}" in facts
    return shlex.split(command)


def test_a_mismatch_gets_the_command_that_mends_it():
    python = platform.python_version()
    assert advice("2.49.0", python)[-4:] == ["install", "--python", sys.executable, "ray==2.49.0"]
    assert advice("2.9.3", python) == ["pip", "install", f"ray[default]=={ray.__version__}"]
    other_python = advice(ray.__version__, "3.12.0")
    assert other_python[3:7] == ["venv", "--python", "3.12.0", "~/matrix-py3.12.0"]
    assert other_python[-2:] == [f"ray=={ray.__version__}", str(REPOSITORY)]


def test_a_private_part_that_is_gone_is_done_without_unless_it_keeps_ray_local(monkeypatch):
    monkeypatch.delattr(ray._private.state, "available_resources_per_node")
    assert ray_internals.available_resources_by_node() is None
    monkeypatch.delattr(ray._private.node.Node, "start_api_server")
    with pytest.raises(InfraError, match="cannot be kept to this machine"):
        ray_internals.prepare_to_embed()
