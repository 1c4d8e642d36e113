"""What a scan found, as qualification.json, the run folder and `matrix scan` hold it."""

import contextlib
from pathlib import Path

from pydantic import Field

from matrix.core.digests import digest
from matrix.scanning.order import BreakKind, Result
from matrix.store.results import Record


class Break(Record):
    """A use of torch that the target takes otherwise than the old side."""

    at: str = Field(description="A file and line, in the project or among its installed packages")
    name: str = Field(description="What it uses of torch")
    kind: BreakKind
    package: str | None = Field(description="Whose code that is. Null: the project's own")
    advice: str
    source: str | None = Field(default=None, description="The link to the change, if the catalogue has it")

    @property
    def counts(self) -> bool:
        return self.kind != "deprecated"


class Scan(Record):
    ahead: list[Break] = []
    own_files: int = 0
    packages: dict[str, int] = Field(default={}, description="How many files of each use torch")
    not_covered: list[str] = []
    failure: str | None = Field(default=None, description="Why it, or its part on the packages, did not run")
    fingerprint: str | None = Field(default=None, exclude_if=lambda value: value is None)

    @classmethod
    def of(cls, *results: Result) -> "Scan":
        found = dict.fromkeys(each for result in results for each in result.found)
        files = {package: count for result in results for package, count in result.files.items()}
        return cls(
            ahead=[Break(at=f"{each.file}:{each.line}", **each._asdict()) for each in found],
            own_files=files.get(None, 0),
            packages={package: count for package, count in files.items() if package},
            not_covered=list(dict.fromkeys(gap for result in results for gap in result.gaps)),
        )


def scan_path(folder: Path, scenario: str, old: str, target: str) -> Path:
    return folder / "scans" / f"{digest(scenario, old, target)}.json"


def load_scan(path: Path) -> Scan | None:
    with contextlib.suppress(OSError, ValueError):
        return Scan.model_validate_json(path.read_bytes())
    return None
