"""The patch `seed`: seed Python's, NumPy's and torch's generators as they are made.

The job's own seeds come later, and so win. Ranks get different seeds, as they would by chance.
"""

from __future__ import annotations

import os
import sys
import zlib
from typing import Any

from ..imports import after_import
from . import Context

_seeds_given = [0]


def start(context: Context) -> None:
    after_import(
        {
            "random": _seed_python,
            "numpy.random": _seed_numpy,
            "torch": _seed_torch,
        }
    )


def _seed(purpose: object) -> int:
    rank = os.environ.get("RANK", os.environ.get("LOCAL_RANK"))
    process = sys.modules.get("multiprocessing.process")
    name = process.current_process().name if process else "MainProcess"  # what tells spawned ranks apart
    return zlib.crc32(repr((purpose, rank, name)).encode())


def _next_seed(*_: object) -> int:
    _seeds_given[0] += 1
    return _seed(_seeds_given[0])


def _seed_python(random: Any) -> None:
    random.seed(_seed("random"))
    # Python reseeds it in a forked child, from the kernel.
    os.register_at_fork(before=_next_seed, after_in_child=lambda: random.seed(_seed(("fork", *_seeds_given))))


def _seed_numpy(random: Any) -> None:
    random.seed(_seed("numpy"))
    random.bit_generator.randbits = _next_seed  # where `default_rng()` gets its entropy


def _seed_torch(torch: Any) -> None:
    torch.manual_seed(_seed("torch"))
    torch.seed = torch.random.seed = lambda: torch.manual_seed(_next_seed()).initial_seed()
