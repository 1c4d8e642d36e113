"""Where the files that a probe wrote lie in the run folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from matrix.core.probes import Probe
from matrix.store.results import Attempt

_NAME = re.compile(r"(?P<rank>\d+)-(?P<began>\d+)")


def files_of(folder: Path | None, attempt: Attempt, probe: Probe, suffix: str) -> list[Path]:
    """Those of all nodes."""
    if not (folder and attempt.files):
        return []
    path = (folder / attempt.files / probe.value).resolve()
    is_inside = path.is_relative_to(folder.resolve())  # results may come from anyone
    return sorted(path.glob(f"*/*{suffix}")) if is_inside else []


def by_rank_and_time(files: Iterable[Path]) -> list[tuple[int, Path]]:
    """Sort the files that are named after a rank and the time at which its process began to write."""
    named = ((found, file) for file in files if (found := _NAME.fullmatch(file.stem)))
    return [(rank, file) for rank, _, file in sorted((int(m["rank"]), int(m["began"]), f) for m, f in named)]
