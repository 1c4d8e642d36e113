"""The values of an attempt's metrics, as a NumPy archive in the run folder."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from matrix.core.errors import RunFolderError
from matrix.core.observation import Series
from matrix.spec.numbers import OF_THE_TRAINING
from matrix.store.results import Attempt, SeriesInfo

Steps = NDArray[np.int64]
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    rank: int
    steps: Steps
    values: Numbers
    from_a_bar: bool = False
    is_exact: bool = False  # measured by us, so that no digits were lost in printing
    forms: tuple[str, ...] = ()
    form_numbers: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))


def write_series(path: Path, series: Sequence[Series]) -> None:
    arrays = {f"steps{at}": np.asarray(each.steps) for at, each in enumerate(series)}
    arrays |= {f"values{at}": np.asarray(each.values) for at, each in enumerate(series)}
    arrays |= {f"forms{at}": np.frombuffer(each.form_numbers, np.uint8) for at, each in enumerate(series)}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        raise RunFolderError(f"cannot write {path}: {error.strerror}") from error


def read_curves(folder: Path | None, attempt: Attempt, metric: str) -> list[Curve] | None:
    """One for each rank's lines, and one for its bars. None if the run folder has lost them."""
    wanted = [(at, each) for at, each in enumerate(attempt.series) if each.metric == metric]
    if not wanted:
        return []
    try:
        path = folder and (folder / str(attempt.series_file)).resolve()
        if not (folder and path and path.is_relative_to(folder.resolve())):  # results may come from anyone
            return None
        with np.load(path) as file:
            return [_curve(file, at, each) for at, each in wanted]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def _curve(file: Mapping[str, NDArray[Any]], at: int, about: SeriesInfo) -> Curve:
    steps, values = file[f"steps{at}"], file[f"values{at}"]
    numbers = file[f"forms{at}"] if about.forms else np.zeros(len(values), np.uint8)
    is_exact = about.metric in OF_THE_TRAINING and not about.forms
    return Curve(about.rank, steps, values, about.from_a_bar, is_exact, tuple(about.forms), numbers)
