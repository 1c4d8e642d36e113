"""What can be said of a process that died without raising."""

import re
import signal

from matrix.core.observation import Failure, Origin, Phase, Raised
from matrix.rankside import processes

_TERMINATE = re.compile(r"terminate called (?:after throwing an instance of '(?P<class>.*)'|[^\n]*)")
# Under a launcher, the log goes on with what the other ranks and the launcher itself say.
_WHAT_ENDS = r"frame #|Exception raised from|terminate called|Traceback|\[rank\d+\]:|[IWE]\d{4} \d\d:\d\d:"
_WHAT = re.compile(rf"what\(\):\s*(.*?)(?=\n(?:{_WHAT_ENDS})|\Z)", re.S)
# glibc, assert(), glog, and Python's own fatal errors.
_LAST_WORDS = re.compile(
    r"^.*(?:\w+\(\): [a-z]|double free|corrupted |Assertion .* failed|Check failed|Fatal Python error"
    r"|\*\*\* .* \*\*\*|pure virtual method called).*$",
    re.M,
)
_ERROR_LINE = re.compile(r"\w(?<!ChildFailed)(Error|Exception): ")
_SEARCHED_CHARACTERS, _LONGEST_LINE = 32_000, 1000
CRASH_SIGNALS = {signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL}


def oom_kills() -> int:
    found = re.search(r"^oom_kill (\d+)", processes.read("/proc/vmstat"), re.M)
    return int(found[1]) if found else 0


def death(code: int, *, rank: int, at: float, phase: Phase, origin: Origin, log: str, oom: bool) -> Failure:
    if code >= 0:
        message = f"exited with code {code}" + ("" if code else " before the end of the script")
        return Failure(rank, "exit", at, message, phase, origin)
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    message, chain = signal.strsignal(-code) or name, None
    if -code == signal.SIGABRT:
        message, chain = _abort_text(log[-_SEARCHED_CHARACTERS:]) or (message, None)
    elif -code == signal.SIGKILL:
        message = "killed by the kernel's OOM killer: out of memory" if oom else "killed, but not by matrix"
    return Failure(rank, "signal", at, message, phase, origin, (chain,) if chain else (), signal=name)


def last_words(log: str) -> str:
    """Why a job exited with an error code and no exception, as a shell, pytest or Hydra does."""
    lines = [
        line.strip() for line in log[-_SEARCHED_CHARACTERS:].splitlines()[len(log) > _SEARCHED_CHARACTERS :]
    ]
    lines = [line for line in lines if len(line) < _LONGEST_LINE and any(map(str.isalpha, line))]
    return next((line for line in reversed(lines) if _ERROR_LINE.search(line)), lines[-1] if lines else "")


def _abort_text(log: str) -> tuple[str, Raised | None] | None:
    terminations = list(_TERMINATE.finditer(log))
    thrown = [found for found in terminations if found["class"]] or terminations
    if thrown:
        what = _WHAT.search(log, thrown[-1].end())
        text = what[1].strip()[:2000] if what else thrown[-1][0]
        if thrown[-1]["class"]:
            return text, Raised((thrown[-1]["class"],), f"{thrown[-1][0]}\n  what():  {text}")
        return text, None
    last_lines = "\n".join(line[:1000] for line in log.rstrip().split("\n")[-5:])
    last_words = _LAST_WORDS.findall(last_lines)
    return (last_words[-1].strip(), None) if last_words else None
