"""One thing that went wrong in one process."""

from dataclasses import dataclass, field
from typing import Literal

from matrix.core.tracebacks import Error, Frame


@dataclass(eq=False)
class Incident:
    # error: it said what was wrong. ending: a launcher or a shell told of its death. waiting: a stack dump.
    form: Literal["error", "ending", "waiting"]
    rank: int | None = None
    exception: str | None = None
    signal: str | None = None
    exit_code: int | None = None
    headline: list[str] = field(default_factory=list)  # the lines of the message that says most
    said: list[str] = field(default_factory=list)  # those of every message in its chain, with their classes
    frames: list[Frame] = field(default_factory=list)  # outermost first
    trace: list[str] = field(default_factory=list)  # the lines of its stack, with their source
    earlier: list[Error] = field(default_factory=list)  # in its chain, as they were printed
    link: str | None = None  # of its last error to those
    has_top: bool = False  # its stack is there from the outermost frame on
    is_fatal: bool = False  # it is known to have ended its process
    is_blamed: bool = False  # its launcher names it as the root cause
    burst: int = 0  # incidents have the same number unless the job went on between them

    @property
    def text(self) -> str:
        return "\n".join(self.said)

    @property
    def last_error(self) -> Error:
        frames = self.frames[sum(len(each.frames) for each in self.earlier) :]
        return Error(self.exception or self.signal or "", "\n".join(self.headline), frames, self.link)
