"""The closed set of verdicts."""

from enum import Enum
from typing import Literal

Decision = Literal["go", "no-go", "incomplete"]


class Verdict(str, Enum):
    REPRODUCED = "reproduced"
    PASSED = "passed"
    OTHER_FAILURE = "other-failure"
    UNSUPPORTED = "unsupported"
    FLAKY = "flaky"
    NOT_APPLICABLE = "not-applicable"
    UNTESTED = "untested"
    INFRA_ERROR = "infra-error"

    def __str__(self) -> str:
        return self.value

    @property
    def fails(self) -> bool:
        return self in _FAILING

    @property
    def ran(self) -> bool:
        """Whether it says anything about PyTorch."""
        return self in _RAN

    @property
    def short(self) -> str:
        return _SHORT.get(self, self.value)


_FAILING = {Verdict.REPRODUCED, Verdict.OTHER_FAILURE, Verdict.UNSUPPORTED, Verdict.FLAKY}
_RAN = {*_FAILING, Verdict.PASSED}
_SHORT = {
    Verdict.REPRODUCED: "bug",
    Verdict.PASSED: "pass",
    Verdict.OTHER_FAILURE: "other",
    Verdict.UNSUPPORTED: "unsup",
    Verdict.NOT_APPLICABLE: "-",
    Verdict.INFRA_ERROR: "infra",
}
