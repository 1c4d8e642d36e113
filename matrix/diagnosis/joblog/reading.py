"""A log to its incidents."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from matrix.core.tracebacks import CAUSE, CONTEXT, Frame
from matrix.diagnosis.joblog.endings import Endings
from matrix.diagnosis.joblog.errors import error_after_a_stack, lone_error
from matrix.diagnosis.joblog.incident import Incident
from matrix.diagnosis.joblog.lines import SOFT_BREAK, TASKS, LogLine, lines_of

_TRACEBACK = re.compile(
    r"(?P<inner>Original )?Traceback \(most recent call last\)(: \(RANK (?P<rank>\d{1,7})\))?"
)
_DUMP = re.compile(
    r"hread 0x\w+( \[.*\])? \(most recent call first\)"
    r"|^(Main t|T)hread( \d+)? \(most recent call last|^Thread \S+ \((idle|active)"
)
_LINK = re.compile(f"{CAUSE}|{CONTEXT}")
_FRAMES = (
    re.compile(r'File "(?P<file>[^"]*)", line (?P<line>[\d?]+),? in (?P<function>[\w<>.]+)'),
    re.compile(r"│ (?P<file>\S+\.py):(?P<line>\d+) in (?P<function>\S+)"),  # rich
    re.compile(r"^\s+(?P<function>[\w<>.]+) \((?P<file>\S+\.py):(?P<line>\d+)\)"),  # py-spy
)
# Failures that native code or a library tells of without a traceback.
_OUTCRY = re.compile(
    r"Watchdog caught collective|watchdog got stuck|Heartbeat monitor timed out|terminate called"
    r"|watchdog thread terminated with exception"
    r"|CUDA out of memory|Assertion `.*` failed|Unexpected bus error|Fatal Python error"
)
_ABORT = re.compile(r"terminate called|Fatal Python error")
_WARNING = re.compile(r"Warning: |\bWARN(ING)?\b|Exception ignored")
_WHAT = re.compile(r"\s*what\(\):\s*")
_DOUBLED = re.compile(r"^(\w{5,}?)\1+$")
_RANK_WITHIN = re.compile(r"\[(?:PG[^\]]{0,80})?Rank (\d{1,7})\]")
_RELEASE = re.compile(
    r"orch(?<![\w-]torch)(?:==|-|[ _.]+version_*[ :=]+|[:=] ?| +)(\d\.\d+\.\d+(?:a0|rc\d|\.dev\d+)?)"
)
_NOT_OF_THIS_RUN = re.compile(
    r"Warning|WARN|requir|deprecat|since|removed|upgrade|install|before|after", re.I
)
_LONGEST_CHAIN = 20
_MESSAGE_LINES, _LINES_OF_GOING_ON, _LONGEST_STACK, _MOST_STRAYS = 30, 200, 2000, 8


@dataclass(frozen=True)
class JobLog:
    incidents: list[Incident]  # as they came
    release: str | None  # of torch, if the log names exactly one
    has_ranks: bool  # something shows that the job was distributed


def read(log: str) -> JobLog:
    incidents: list[Incident] = []
    streams: dict[tuple[str, ...], _Stream] = defaultdict(lambda: _Stream(incidents))
    burst = ordinary = 0
    has_ranks, tasks_are_nodes, releases = False, False, set()
    for line in lines_of(log):
        before = len(incidents)
        is_taken = streams[line.stream].take(line)
        ordinary += not (is_taken or line.level or not line.text or line.text.startswith("frame #"))
        if len(incidents) > before:
            burst, ordinary = burst + (ordinary > _LINES_OF_GOING_ON), 0
            incidents[-1].burst = burst
        has_ranks = has_ranks or line.from_torch or "torch/distributed/" in line.text
        tasks_are_nodes = tasks_are_nodes or (line.rank_from in TASKS and "local_rank: " in line.text)
        if (named := _RELEASE.search(line.text)) and not _NOT_OF_THIS_RUN.search(line.text):
            releases.add(named[1])
    for stream in streams.values() if tasks_are_nodes else ():
        for incident in stream.ranked_by_task:
            incident.rank = None
    found = [each for each in incidents if each.said or each.frames]
    has_ranks = has_ranks or any(each.rank is not None for each in found)
    return JobLog(found, releases.pop() if len(releases) == 1 else None, has_ranks)


class _Stream:
    """The lines of one process, or of several that no prefix tells apart."""

    def __init__(self, incidents: list[Incident]) -> None:
        self._incidents, self._endings = incidents, Endings()
        self.ranked_by_task: list[Incident] = []
        self._open: Incident | None = None
        self._strays = 0  # lines since the last of a stack, which another process may have written
        self._frame_column: int | None = None  # while a stack is being read
        self._lines_left = 0  # of the open incident's message
        self._level: str | None = None
        self._is_linked = self._in_headline = self._is_ignored = False

    def take(self, line: LogLine) -> bool:
        """Whether the line was part of an incident."""
        text = line.text.replace(SOFT_BREAK, " ")
        if self._take_source(text):
            return True
        if ending := self._endings.take(text, line.rank):
            self._incidents.append(ending)
            self._open, self._frame_column = None, None
            return True
        if line.level in ("I", "W"):
            return False
        taken = self._take_stack(line, text) or self._take_message(line, text)
        if not taken and text.strip():
            self._is_ignored = "Exception ignored" in text
        return taken

    def _begin(self, line: LogLine, form: Literal["error", "waiting"] = "error") -> Incident:
        within = _RANK_WITHIN.search(line.text)
        from_torch = line.rank if line.from_torch else None
        ranks = (from_torch, self._endings.rank_spoken_of, within and int(within[1]), line.rank)
        rank = next((each for each in ranks if each is not None), None)
        self._open, self._level = Incident(form, rank), line.level
        if line.rank_from in TASKS and rank == line.rank and not within:
            self.ranked_by_task.append(self._open)
        self._lines_left, self._strays, self._is_linked = 0, 0, False
        if not self._is_ignored:
            self._incidents.append(self._open)
        self._is_ignored = False
        return self._open

    def _take_source(self, text: str) -> bool:
        """Take a frame's source line by its column, so that a prefix which we do not know does no harm."""
        column = self._frame_column
        if column is None or not self._open or 'File "' in text or ".py:" in text or "Traceback (" in text:
            return False
        if text.startswith(("│", "╰")) or text[max(column - 2, 0) : column + 2].isspace():
            if len(self._open.trace) < _LONGEST_STACK:
                self._open.trace.append(text)
            return True
        return False

    def _take_stack(self, line: LogLine, text: str) -> bool:
        incident = self._open
        if start := _TRACEBACK.search(text):
            goes_on = self._is_linked or start["inner"] or start["rank"] or (incident and not incident.said)
            if not (incident and goes_on and incident.form == "error"):
                incident = self._begin(line)
                incident.has_top, incident.is_fatal = True, line.from_torch and not line.level
            if start["rank"] and not incident.is_blamed:  # every rank raises what this one met
                incident.rank, incident.is_blamed = int(start["rank"]), True
            self._is_linked, self._frame_column, self._lines_left = False, start.start() + 2, 1
            return True
        if _DUMP.search(text):
            if not (incident and incident.form == "waiting"):
                self._begin(line, "waiting")
            self._frame_column = 0
            return True
        if ".py" not in text and "File" not in text:
            return False
        if frame := next(filter(None, (form.search(text) for form in _FRAMES)), None):
            if not incident or (incident.said and not self._lines_left):
                incident = self._begin(line)
            if len(incident.trace) < _LONGEST_STACK:
                at = 0 if incident.form == "waiting" else len(incident.frames)
                incident.frames.insert(
                    at, Frame(frame["file"].replace(" ", ""), frame["function"], frame["line"])
                )
                incident.trace.append(text)
            self._frame_column, self._strays = frame.start(), 0
        return frame is not None

    def _take_message(self, line: LogLine, text: str) -> bool:
        incident, after_stack = self._open, self._frame_column is not None
        if incident and (link := _LINK.search(text)):
            if len(incident.earlier) < _LONGEST_CHAIN:
                incident.earlier.append(incident.last_error)
            incident.link = link[0]
            self._is_linked, self._in_headline = True, False
            return True
        is_going_on = bool(
            incident and incident.said and self._lines_left and line.level in (None, self._level)
        )
        is_due = after_stack and not (incident and incident.form == "waiting")
        raised = error_after_a_stack(line.text) if is_due else lone_error(line.text)
        outcry = not raised and _OUTCRY.search(text) and not _WARNING.search(text)
        if not (raised or outcry or is_going_on):
            self._strays += 1
            is_over = self._strays > _MOST_STRAYS or (
                incident and incident.form == "waiting" and text.strip()
            )
            if is_over or not after_stack:
                self._open, self._frame_column = None, None
            return False
        ends_a_stack = bool(raised and after_stack and incident and incident.form == "error")
        names_another_rank = outcry and "Watchdog caught" in text and not _WHAT.match(text)
        if not incident or names_another_rank or not (ends_a_stack or is_going_on):
            incident = self._begin(line)
        if (raised and ends_a_stack) or not incident.said:
            incident.exception = raised and _DOUBLED.sub(r"\1", raised["class"])
            incident.headline = [(raised["message"] or "") if raised else line.text]
            self._lines_left, self._in_headline = _MESSAGE_LINES, True
        elif what := _WHAT.match(line.text):
            incident.headline = [line.text[what.end() :]]
        elif self._in_headline:
            incident.headline.append(line.text)
        incident.signal = "SIGABRT" if _ABORT.search(text) else incident.signal
        incident.is_fatal |= bool(outcry and "out of memory" not in text)  # which can be caught
        incident.said.append(line.text)
        self._lines_left, self._frame_column = self._lines_left - 1, None
        return True
