"""Logical GPUs, and a torch that only answers like a CUDA build. Neither shows anything about CUDA."""

import json
from pathlib import Path

from machines import built_torch
from support import PRELUDE

from matrix.cluster.threads import without_ray
from matrix.workflows.run import run

DOUBLE = Path(__file__).with_name("cuda_double")
ON_CUDA = PRELUDE + 'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))\n'
SUM = 'total = torch.ones(1, device="cuda")\ndist.all_reduce(total)\nassert total.item() == world_size\n'


def gpus(count):
    return {"RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": count})}


def config(folder, name="config.yaml", **variables):
    label = {
        "label": "double",
        "python": built_torch().python,
        "env": {"PYTHONPATH": str(DOUBLE), **variables},
    }
    backends = [
        {"name": "double", "backend": "gloo", "device": "cuda"},
        {"name": "pinned", "backend": "gloo", "gpus": True},
    ]
    (folder / name).write_text(json.dumps({"torch": [label], "backends": backends}))
    return ["--config", folder / name]


def with_cards(folder, *cards):
    """Each card is a line such as `NVIDIA B200, 10.0, 570.133.20`."""
    lines = "".join(f"{index}, GPU-{index}f, {card}\n" for index, card in enumerate(cards))
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{lines}'\n")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin"}


def run_without_ray(**given):
    """In this process, which alone knows what a test has registered. Returns the run."""
    return run(given, lambda progress: None, without_ray).state.as_run()
