"""The patch `own-gpus`. A job that sets or drops CUDA_VISIBLE_DEVICES would take the GPUs of other cells.

Only the C library's copy of the variable is changed, which CUDA reads. `os.environ` keeps what the job wrote.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

VARIABLE = "MATRIX_GPUS"  # the cell's, on a node that has any
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def confined(wanted: str | None, own: list[str]) -> str:
    """Put one of the cell's GPUs in place of each number that is not the cell's, as far as they go.

    A number may be the job's own choice or be taken from our list, so the cell's stay as they are. Ranks that
    each name one of N consecutive numbers, from a multiple of N, get different GPUs.
    """
    if wanted is None:
        return ",".join(own)
    low = [str(number) for number in range(len(own))]
    spare = (gpu for gpu in own if gpu not in low)
    seats = [number if number in own else next(spare) for number in low]
    named, given = [each.strip() for each in wanted.split(",")], []
    for name in named:
        if name in own or not name.isdecimal():  # -1 hides the rest, and a UUID may well be the cell's
            given.append(name)
        elif own:
            at = int(name) % len(own)
            given += [gpu for gpu in seats[at:] + seats[:at] if gpu not in (*named, *given)][:1]
    return ",".join(given)


def install() -> None:
    if VARIABLE not in os.environ:
        return
    own, putenv = [gpu for gpu in os.environ[VARIABLE].split(",") if gpu], os.putenv

    def confining(change: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(change)
        def change_and_confine(name: Any, *value: Any) -> None:
            change(name, *value)
            if os.fsdecode(name) == _VISIBLE:
                putenv(_VISIBLE, confined(os.fsdecode(value[0]) if value else None, own))

        return change_and_confine

    putenv(_VISIBLE, confined(os.environ.get(_VISIBLE), own))
    for owner in (os, os.environ, os.environb):  # before Python 3.9, each has these functions of its own
        for name in ("putenv", "unsetenv"):
            if hasattr(owner, name):
                setattr(owner, name, confining(getattr(owner, name)))
