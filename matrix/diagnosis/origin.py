"""Where a failure arose: the user's own line, the call of torch's on it, and any library between them."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from matrix.core.tracebacks import Error, Frame, frames_in, stack_of, unwrapped
from matrix.diagnosis.joblog.own_code import is_torchs, own_frame
from matrix.store.results import Attempt, Cause

_CALLED = re.compile(r"((?:\w+\.)*(\w+))\(")
_WRONG_ARGUMENTS = re.compile(r"(?:\w+\.)*?(\w+)(?:\.__init__)?\(\) ")
_MISSING_NAME = (
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>torch(\.\w+)*)'"),
    re.compile(r"module '(?P<module>torch(\.\w+)*)' has no attribute '(?P<name>\w+)'"),
    re.compile(r"No module named '(?P<module>torch(\.\w+)*)\.(?P<name>\w+)'"),
)
_PACKAGE = re.compile(r"-packages/((\w+).*)")


class Origin(NamedTuple):
    errors: list[Error]  # unwrapped
    stack: list[Frame]

    @property
    def own(self) -> Frame | None:
        return own_frame(self.stack)

    @property
    def at(self) -> str | None:
        return self.own and self.own.place

    @property
    def beyond(self) -> list[Frame]:
        """The frames of packages that the user's line led to."""
        inward = itertools.takewhile(lambda frame: frame != self.own, reversed(self.stack))
        return [frame for frame in inward if is_torchs(frame) or _PACKAGE.search(frame.file)][::-1]

    @property
    def library(self) -> tuple[str, str] | None:
        """The package that was the last to run before torch or the error, and its line."""
        frame = next((each for each in reversed(self.beyond) if not is_torchs(each)), None)
        found = frame and _PACKAGE.search(frame.file)
        # What torch itself calls, such as sympy, is not the job's choice.
        is_the_jobs = bool(self.beyond) and not is_torchs(self.beyond[0])
        return (found[2], f"{found[1]}:{frame.line}") if frame and found and is_the_jobs else None

    @property
    def missing_name(self) -> str | None:
        """The name in torch that was asked for and is not there, unless torch itself asked."""
        found = next(filter(None, (form.match(self.errors[-1].message) for form in _MISSING_NAME)), None)
        askers = [each for each in self.beyond if each.function != "__getattr__"]
        is_torchs_own = bool(askers) and is_torchs(askers[-1])
        return f"{found['module']}.{found['name']}" if found and not is_torchs_own else None

    @property
    def refused_callee(self) -> str | None:
        """The function or class that would not take its arguments."""
        error = self.errors[-1]
        found = _WRONG_ARGUMENTS.match(error.message) if error.name == "TypeError" else None
        return found[1] if found else None

    @property
    def call(self) -> str | None:
        """As the user's line spells it, and only where the traceback bears that out."""
        if self.missing_name or not self.own:
            return self.missing_name
        spelt = {last: whole for whole, last in _CALLED.findall(self.own.source)}
        if entered := _first_among(list(itertools.takewhile(is_torchs, self.beyond)), spelt):
            return entered
        # Native code has no frame, nor has a call whose arguments do not fit.
        refused = spelt.get(self.refused_callee or "", "")
        return refused if refused.startswith("torch.") else None


def origin_of(cause: Cause, attempt: Attempt | None = None) -> Origin:
    """A hang has no traceback, so its attempt gives the stack of the rank's main thread."""
    errors = unwrapped(cause.signal or cause.exception or "", cause.message or "", cause.traceback)
    if attempt and cause.kind in ("hang", "timeout"):
        dump = next((each.stack for each in attempt.ranks if each.rank == cause.rank), None) or ""
        return Origin(errors, frames_in(re.split(r"^Thread \d", dump, flags=re.M)[0]))
    return Origin(errors, stack_of(errors))


def _first_among(frames: Sequence[Frame], spelt: dict[str, str]) -> str | None:
    """Find the call that these frames are of. A decorator's may come before its own."""
    return next((spelt[frame.function] for frame in frames if frame.function in spelt), None)
