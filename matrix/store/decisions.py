"""The contents of qualification.json and bisect.json."""

from enum import Enum
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from matrix.errors import ExitCode, InputError
from matrix.place import Params, Place, ScenarioName
from matrix.store.folder import QUALIFICATION
from matrix.store.journal import check_format
from matrix.store.results import FORMAT, Record
from matrix.verdicts import Verdict

Decision = Literal["go", "no-go", "incomplete"]
EXIT_CODES = {"go": ExitCode.OK, "no-go": ExitCode.SURPRISE, "incomplete": ExitCode.INCOMPLETE}


class ChangeKind(str, Enum):
    REGRESSION = "regression"
    NEW_FAILURE = "new-failure"
    CHANGED_FAILURE = "changed-failure"
    FIX = "fix"
    DROPPED = "dropped"
    UNJUDGED = "unjudged"


class _WithFrom(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Side(Record):
    id: str | None = Field(description="Null: that run has no such cell")
    verdict: Verdict


class Change(_WithFrom):
    scenario: str
    params: dict[str, str] = {}
    backend: str
    world_size: int
    change: ChangeKind
    from_: Side = Field(validation_alias="from", serialization_alias="from")
    to: Side
    waived: bool = False
    waiver: str | None = Field(default=None, description="The waiver's reason")
    effect: Decision = Field(default="go", description="What this change alone makes of the decision")
    detail: str | None = None

    @property
    def place(self) -> Place:
        """Without a torch, since it has two."""
        return Place(ScenarioName(self.scenario), Params(self.params), "", self.backend, self.world_size)


class PackageChange(_WithFrom):
    name: str
    from_: str | None = Field(validation_alias="from", serialization_alias="from")
    to: str | None = Field(description="Null, here or in `from`: that side lacks it")


class Qualification(_WithFrom):
    format: int = FORMAT
    decision: Decision
    scope: str
    from_: str = Field(validation_alias="from", serialization_alias="from")
    to: str
    compared: int = Field(description="Pairs of cells that ran on both sides")
    not_covered: list[str] = []
    warnings: list[str] = []
    changes: list[Change]
    packages: list[PackageChange] = Field(default=[], description="Those beside torch that differ")


class Boundary(_WithFrom):
    backend: str
    world_size: int
    params: dict[str, str] = {}
    before: str
    after: str
    from_: Verdict = Field(validation_alias="from", serialization_alias="from")
    to: Verdict
    skipped: list[str] = Field(default=[], description="Releases between the two that could not be judged")


class Bisection(Record):
    format: int = FORMAT
    scenario: str
    boundaries: list[Boundary]
    tried: list[str]
    not_tried: list[str]
    answered: bool = Field(description="False: fewer than two releases could be judged")


def load_qualification(run_path: Path) -> Qualification | None:
    path = (run_path.parent if run_path.is_file() else run_path) / QUALIFICATION
    if not path.is_file():
        return None
    try:
        found = Qualification.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{path}: not a readable qualification") from None
    check_format(found.format, path)
    return found
