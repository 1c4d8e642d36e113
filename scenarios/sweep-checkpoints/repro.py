"""A checkpoint that one process group writes and another reads, against the values that the writer had.

Arguments: KIND write|read FOLDER
"""

import json
import os
import sys

import ranks
import torch.distributed as dist
from formats import FORMATS
from torch.distributed.checkpoint import CheckpointException
from training import SPREADS, Training

KIND, MODE, FOLDER = sys.argv[1:]
FORMAT, *WORDS = KIND.split("-")
SPREAD = next((word for word in WORDS if word in SPREADS), "ddp")
PARTS = ["model"] if "model" in WORDS else ["model", "optimizer"]
PARTS += ["scheduler"] * (FORMAT == "save" or "scheduler" in WORDS)
EXPECTED = os.path.join(FOLDER, "expected.json")
STEPS = 3


class CannotResume(Exception):
    pass


def write():
    training = Training(SPREAD, PARTS, seed=0)
    for number in range(STEPS):
        training.step(number)
    FORMATS[FORMAT](training, FOLDER).save()
    saved = training.values()
    training.step(STEPS)
    expected = {"saved": saved, "next": training.values()}
    if dist.get_rank() == 0:
        with open(EXPECTED, "w") as file:
            json.dump(expected, file)
    return []


def read():
    with open(EXPECTED) as file:
        expected = json.load(file)
    training = Training(SPREAD, PARTS, seed=1)
    checkpoint = FORMATS[FORMAT](training, FOLDER)
    try:
        checkpoint.load()
        problems = differences(training.values(), expected["saved"], 0, "as loaded")
        if "optimizer" in PARTS and not problems:
            training.step(STEPS)
            problems = differences(training.values(), expected["next"], 1e-5, "one step later")
    except (Exception, CheckpointException) as error:
        # DCP wraps each rank's error in a message that begins with a traceback.
        cause = next(iter(error.failures.values()))[0] if isinstance(error, CheckpointException) else error
        raise CannotResume(f"{type(cause).__name__}: {cause}") from error
    return problems


def differences(got, want, tolerance, when):
    return [
        f"{name} differs from the writer's, {when}"
        for name, values in want.items()
        if len(got.get(name, ())) != len(values)
        or not all(abs(own - theirs) <= tolerance for own, theirs in zip(got[name], values))
    ]


ranks.run({"write": write, "read": read}[MODE])
