"""The warnings that an attempt gave, from the files in the run folder."""

from pathlib import Path
from typing import NamedTuple

from matrix.core.probes import Probe
from matrix.rankside.in_rank.probes import ERRORS
from matrix.rankside.warning_lines import FULL, SUFFIX, Warned, parse
from matrix.store.probe_files import files_of
from matrix.store.results import Attempt


class Given(NamedTuple):
    warnings: list[Warned]
    is_whole: bool  # it gave no others


def read_warnings(folder: Path | None, attempt: Attempt) -> Given:
    files, errors = (files_of(folder, attempt, Probe.WARNINGS_GIVEN, each) for each in (SUFFIX, ERRORS))
    warnings = [each for file in files if file.is_file() for each in parse(file.read_bytes())]
    return Given(warnings, bool(files) and not (errors or attempt.files_left_out or FULL in warnings))
