"""The values of an attempt's metrics, as a NumPy archive in the run folder."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from matrix.core.errors import RunFolderError
from matrix.core.observation import Series
from matrix.store.results import Attempt

Steps = NDArray[np.int64]
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    rank: int
    steps: Steps
    values: Numbers
    from_a_bar: bool = False


def write_series(path: Path, series: Sequence[Series]) -> None:
    arrays = {f"steps{at}": np.asarray(each.steps) for at, each in enumerate(series)}
    arrays |= {f"values{at}": np.asarray(each.values) for at, each in enumerate(series)}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        raise RunFolderError(f"cannot write {path}: {error.strerror}") from error


def read_curves(folder: Path | None, attempt: Attempt, metric: str) -> list[Curve] | None:
    """One for each rank that had values. None if the run folder has lost them."""
    wanted = [(at, each) for at, each in enumerate(attempt.series) if each.metric == metric]
    if not wanted:
        return []
    try:
        path = folder and (folder / str(attempt.series_file)).resolve()
        if not (folder and path and path.is_relative_to(folder.resolve())):  # results may come from anyone
            return None
        with np.load(path) as file:
            return [
                Curve(each.rank, file[f"steps{at}"], file[f"values{at}"], each.from_a_bar)
                for at, each in wanted
            ]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
