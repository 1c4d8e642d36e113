"""What was watched of an attempt's training, from the files in the run folder."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.lib import recfunctions
from numpy.typing import NDArray

from matrix.core.probes import Probe
from matrix.rankside.in_rank.probes import ERRORS
from matrix.rankside.in_rank.probes.old_start import DREW_OTHERS
from matrix.rankside.training_rows import FIELDS, LOSSES, PARTS, STEPS, WIDTH
from matrix.store.probe_files import by_rank_and_time, files_of
from matrix.store.results import Attempt

Rows = NDArray[np.void]
_ROW = np.dtype([*((name, "f8") for name in FIELDS), ("parts", "f8", PARTS), ("process", "f8")])


def read_training(folder: Path | None, attempt: Attempt) -> dict[int, Rows]:
    """Return each rank's rows, or nothing. Where a rank trains in several processes, the steps count on."""
    if attempt.files_left_out or files_of(folder, attempt, Probe.TRAINING, ERRORS):  # some may be missing
        return {}
    of_a_kind = (files_of(folder, attempt, Probe.TRAINING, suffix) for suffix in (STEPS, LOSSES))
    return _read(frozenset(next(filter(None, of_a_kind), [])))


def drew_others(folder: Path | None, attempt: Attempt) -> bool:
    """Whether a trial with the other side's start had drawn other numbers before, as for its data."""
    return bool(
        folder and any((folder / str(attempt.files)).glob(f"{Probe.OLD_START.value}/*/{DREW_OTHERS}"))
    )


@lru_cache(maxsize=32)  # a decision looks at a few attempts again and again. No name comes twice
def _read(files: frozenset[Path]) -> dict[int, Rows]:
    by_rank: dict[int, list[Rows]] = {}
    for rank, file in by_rank_and_time(files):
        numbers = np.fromfile(file, "<f8")
        if count := len(numbers) // WIDTH:
            earlier = by_rank.setdefault(rank, [])
            table = np.column_stack([numbers[: count * WIDTH].reshape(count, -1), [len(earlier)] * count])
            rows = recfunctions.unstructured_to_structured(table, _ROW)
            rows["step"] += earlier[-1]["step"][-1] if earlier else 0
            earlier.append(rows)
    return {rank: np.concatenate(parts) for rank, parts in by_rank.items()}
