"""The lines that a rank appends to the file that MATRIX_RESULTS names. docs/scenarios.md describes them."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from matrix.core import limits
from matrix.core.errors import InfraError
from matrix.core.observation import Check, Failure, Raised, Use
from matrix.core.place import Params

VARIABLE = "MATRIX_RESULTS"


class ResultsFile:
    def __init__(self, path: str, rank: int, take_value: Callable[[dict[str, Any]], None]) -> None:
        self.path, self._rank, self._take_value = path, rank, take_value
        self.checks: dict[Params, Check] = {}
        self.announced: list[Params] = []
        self.uses: dict[Use, None] = {}
        self.unrecorded: str | None = None
        self._offset = self._lines = 0
        open(path, "wb").close()

    @property
    def running(self) -> Params | None:
        last = next(reversed(self.checks), None)
        return last if last is not None and self.checks[last].ended is None else None

    def read(self) -> None:
        """What has come since the last call."""
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset, self._lines = self._offset + len(line), self._lines + 1
                try:
                    self._take(json.loads(line) if line.strip() else {})
                except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
                    raise InfraError(
                        f"line {self._lines} of {VARIABLE} is not as documented: {error!r}"
                    ) from None
        if len(self.checks) > limits.CELLS:
            raise InfraError(f"it reports more checks than the limit of {limits.CELLS:,} cells")

    def _take(self, line: dict[str, Any]) -> None:
        if "metric" in line:
            self._take_value(line)
        if "matrix_use" in line:
            self._take_use(line["matrix_use"])
        self.unrecorded = self.unrecorded or line.get("matrix_gap")
        at = float(line.get("at") or time.time())
        self.announced += map(_params, line.get("checks", ()))
        if "start" in line:
            self.checks.setdefault(_params(line["start"]), Check(at))
        if "end" in line:
            params = _params(line["end"])
            check = self.checks.get(params) or Check(at)
            failures = (*check.failures, *([self._failure(line["error"], at)] if "error" in line else []))
            skipped = str(line["skipped"]) if "skipped" in line else None
            self.checks[params] = replace(
                check,
                ended=at,
                failures=failures,
                skipped=skipped,
                output=str(line.get("output", "")),
                cpu_seconds=float(line["cpu_seconds"]) if "cpu_seconds" in line else None,
            )

    def _take_use(self, keys: dict[str, Any]) -> None:
        values: dict[str, Any] = {
            key: tuple(each) if type(each) is list else each for key, each in keys.items()
        }
        self.uses[use := Use(**values)] = None
        if running := self.running:
            self.checks[running] = replace(self.checks[running], uses=(*self.checks[running].uses, use))

    def _failure(self, error: dict[str, Any], at: float) -> Failure:
        links = error.get("chain") or [([error["exception"]], error.get("message", ""))]
        chain = tuple(Raised(tuple(map(str, classes)), str(message)) for classes, message in links)
        text = error.get("traceback")
        return Failure(
            self._rank, "exception", at, chain[0].message, chain=chain, traceback=text and str(text)
        )


def _params(values: dict[str, Any]) -> Params:
    if not values:
        raise ValueError("a check needs at least one param")
    return Params({name: str(value) for name, value in values.items()})
