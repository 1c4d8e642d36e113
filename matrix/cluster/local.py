"""This machine as a node, seen without Ray."""

import glob
import os
from functools import cache
from pathlib import Path

from matrix.environments.cards import Card, installed
from matrix.planning.capacity import Node

# Ranks of small scenarios mostly wait, so a core carries several.
SLOTS_PER_CLUSTER_CPU = 4
SLOTS_PER_EMBEDDED_CPU = 8


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(count, int(quota) // int(period)))
    except (OSError, ValueError):
        return count


@cache
def cards() -> list[Card]:
    return installed(os.environ.get("CUDA_VISIBLE_DEVICES"))


def gpus() -> int:
    """Estimate the number of GPUs, for planning. A run asks Ray."""
    if cards():
        return len(cards())
    present = len(glob.glob("/dev/nvidia[0-9]*"))
    if not present and os.path.exists("/dev/kfd"):
        present = len(glob.glob("/dev/dri/renderD*"))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if visible is None else min(present, len([gpu for gpu in visible.split(",") if gpu]))


def this_machine() -> Node:
    return Node("local", "127.0.0.1", cores(), cores() * SLOTS_PER_EMBEDDED_CPU, gpus())
