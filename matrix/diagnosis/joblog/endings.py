"""What launchers, schedulers and shells say of a process that has died."""

import re
import signal

from matrix.diagnosis.joblog.incident import Incident

_SIGNAL_BY_WORDS = {
    "Killed": "SIGKILL",
    "Out Of Memory": "SIGKILL",
    "Terminated": "SIGTERM",
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
}
_WORDS = f"(?P<words>{'|'.join(_SIGNAL_BY_WORDS)})"
_CODE, _RANK = r"(?P<code>-?[1-9]\d{0,2})", r"(?P<rank>\d{1,7})"
# Each with a text that is cheaper to look for.
_FORMS = [
    (hint, re.compile(form))
    for hint, form in (
        ("exitcode", rf"(?P<blamed>failed) \(exitcode: {_CODE}\) local_rank: (?P<local_rank>\d{{1,7}})"),
        ("exitcode", rf"^\s*exitcode\s*: {_CODE}"),
        (
            "terminated with",
            rf"(?P<blamed>rocess) {_RANK} terminated with (signal (?P<name>SIG\w+)|exit code {_CODE})",
        ),
        ("terminated with", rf"Child process with PID \d+ terminated with code {_CODE}"),  # Lightning
        ("srun: ", rf"srun: error: \S+ tasks? {_RANK}[\d,-]*: ({_WORDS}|Exited with exit code {_CODE})"),
        ("slurmstepd", r"(?P<killed>Detected \d+ oom.kill event)"),
        ("CANCELLED", r"(STEP|JOB) \S+ ON \S+ (?P<stopped>CANCELLED AT \S+( DUE TO [A-Z ]+[A-Z])?)"),
        ("death signal", r"Received ((?P<number>\d{1,2})|Signals\.(?P<name>SIG\w+)) death signal"),
        (
            "noticed that",
            rf"(?P<blamed>process) rank {_RANK} with PID .* exited on signal (?P<number>\d{{1,2}})",
        ),
        ("return code", rf"exits with return code = {_CODE}"),  # DeepSpeed
        ("died with", r"died with <Signals\.(?P<name>SIG\w+)"),
        ("got signal", r"SignalException: Process \d+ got signal: (?P<number>\d{1,2})"),
        ("OOMKilled", r"(?P<killed>\bOOMKilled\b(?!\W+false))"),
        ("Fatal Python", rf"Fatal Python error: {_WORDS}"),
        ("", rf"^(\S+: line \d+: +\d+ )?{_WORDS}( +\(core dumped\)|$|  )"),
    )
]
_RANK_OF_ENTRY = re.compile(rf"\s*rank\s*: {_RANK} \(local_rank: (?P<local_rank>\d{{1,7}})")
_RANK_OF_CHILD = re.compile(rf"-- Process {_RANK} terminated with the following error")
_NAMES = {member.value: member.name for member in signal.Signals}


def ending_in(text: str) -> dict[str, str]:
    """What it says of one, if anything."""
    found = next(filter(None, (form.search(text) for hint, form in _FORMS if hint in text)), None)
    return {name: value for name, value in found.groupdict().items() if value} if found else {}


class Endings:
    """Of one stream, since torchrun's summary spreads each ending over several lines."""

    def __init__(self) -> None:
        self.rank_spoken_of: int | None = None  # by the launcher, whose next traceback is that rank's
        self._is_root_cause = False
        self._by_local_rank: dict[str, Incident] = {}

    def take(self, text: str, speaker: int | None) -> Incident | None:
        if text.startswith("====="):
            self.rank_spoken_of = None
        elif text.startswith(("Root Cause", "Failures:", "Other Failures")):
            self._is_root_cause = text.startswith("Root")
        elif named := _RANK_OF_ENTRY.match(text) or _RANK_OF_CHILD.match(text):
            self.rank_spoken_of = int(named["rank"])
            if earlier := self._by_local_rank.pop(named.groupdict().get("local_rank", ""), None):
                earlier.rank = self.rank_spoken_of
        told = ending_in(text)
        return self._ending(told, text, speaker) if told else None

    def _ending(self, told: dict[str, str], text: str, speaker: int | None) -> Incident:
        in_summary = text.lstrip().startswith("exitcode")
        number = told.get("rank") or told.get("local_rank")
        rank = int(number) if number else self.rank_spoken_of if in_summary else speaker
        code = int(told["code"]) if "code" in told else -int(told.get("number", 0))
        code = 128 - code if 128 < code < 160 else code  # as a shell passes a signal on
        name = told.get("name") or _SIGNAL_BY_WORDS.get(told.get("words", ""))
        name = name or (_NAMES.get(-code, f"signal {-code}") if code < 0 else None)
        ending = Incident(
            "ending",
            rank,
            signal="SIGKILL" if "killed" in told else "SIGTERM" if "stopped" in told else name,
            headline=[told[key] for key in ("killed", "stopped") if key in told],
            exit_code=code if code > 0 else None,
            said=[text],
            is_fatal=True,
            is_blamed="blamed" in told or "killed" in told or (in_summary and self._is_root_cause),
        )
        if "local_rank" in told:
            self._by_local_rank[told["local_rank"]] = ending
        return ending
