"""What each Python process of a rank has told us, and which of it amounts to a failure."""

import json
import signal
import time
from collections import deque
from dataclasses import dataclass, field, replace

from matrix.observation import Failure, Group, Origin, Phase, Raised
from matrix.rankside import wire
from matrix.supervision import crashes

_MAX_EXCEPTIONS = 20
_MAX_DUMP_LINES = 5000
_RECENT_SAMPLES = 8


@dataclass
class Member:
    """The rank's own process, or one that it started."""

    pid: int
    is_main: bool
    connected: bool = True
    started: bool = False
    worker: bool = False  # made by multiprocessing
    rank: int | None = None  # as given to init_process_group
    ended: bool = False
    used_cuda: bool | None = None
    code: int | None = None
    died_at: float = 0.0
    signalled_by_parent: set[int] = field(default_factory=set)
    exceptions: list[tuple[wire.Message, Phase]] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    dump: list[str] = field(default_factory=list)
    importing: bool = False
    _state: tuple[bool, int] | None = None
    _calls_seen: set[int] = field(default_factory=set)
    _calls_were_new: deque[bool] = field(default_factory=lambda: deque(maxlen=_RECENT_SAMPLES))

    @property
    def phase(self) -> Phase:
        return "teardown" if self.ended else "body"

    def has_moved(self, sample: wire.Message) -> bool:
        new_calls = sample["calls"] not in self._calls_seen
        self._calls_seen.add(sample["calls"])
        self._calls_were_new.append(new_calls)
        previous, self._state = self._state, (sample["deep"], sample["state"])
        changed = previous is not None and previous[0] == sample["deep"] and previous != self._state
        # A poll shows a new call now and then; a compiler or an import shows them all the time.
        exploring = new_calls and sum(self._calls_were_new) * 2 >= len(self._calls_were_new)
        self.importing = sample["importing"] and (changed or sum(self._calls_were_new) > 1)
        return changed or (exploring and previous is not None)


class Members:
    def __init__(
        self, pid: int, rank: int, launches_itself: bool, given_port: int, given_hosts: set[str]
    ) -> None:
        self.main = Member(pid, is_main=True, connected=False)
        self.by_pid = {pid: self.main}
        self.subgroup_backends: set[str] = set()
        self.moved = False
        self.sealed = False  # after this, only stack dumps are taken in
        self._rank, self._launches_itself = rank, launches_itself
        self._given_addresses = {f"{host}:{given_port}" for host in given_hosts}

    def member(self, pid: int) -> Member:
        return self.by_pid.setdefault(pid, Member(pid, is_main=False, connected=False))

    def rank_of(self, member: Member) -> int:
        return member.rank if self._launches_itself and member.rank is not None else self._rank

    def is_rank(self, member: Member) -> bool:
        return member.is_main or bool(member.groups) or (self._launches_itself and member.worker)

    def hear(self, member: Member, line: bytes) -> None:
        if not line.startswith(b'{"event"'):
            if len(member.dump) < _MAX_DUMP_LINES:
                member.dump.append(line.decode(errors="replace"))
        elif not self.sealed:
            self._apply(member, json.loads(line))

    def _apply(self, member: Member, event: wire.Message) -> None:
        match event["event"]:
            case "started":
                member.started = True
            case "worker":
                member.worker = True
            case "sample":
                self.moved = member.has_moved(event) or self.moved
            case "end":
                member.ended, member.used_cuda = True, event["cuda"]
            case "exception" if len(member.exceptions) < _MAX_EXCEPTIONS or event["origin"] == "main":
                member.exceptions.append((event, member.phase))
            case "group":
                fixed = None if event["address"] in self._given_addresses else event["address"]
                member.groups.append(
                    Group(event["backend"], event["world_size"], fixed, False, not member.is_main)
                )
                member.rank = event["rank"]
            case "joined" if member.groups:
                member.groups[-1] = replace(member.groups[-1], joined=True)
            case "subgroup":
                self.subgroup_backends.add(event["backend"])
            case "os-exit" if not member.is_main:
                member.code = event["code"]
            case "child-exit":
                self.member(event["pid"]).code = event["code"]
            case "child-signalled":
                self.member(event["pid"]).signalled_by_parent.add(event["signal"])

    def disconnect(self, member: Member) -> None:
        if not self.sealed:
            member.connected, member.importing, member.died_at = False, False, time.time()

    def failures(self, log: str, oom: bool) -> list[Failure]:
        return [failure for member in self.by_pid.values() for failure in self._failures(member, log, oom)]

    def a_rank_has_failed(self) -> bool:
        ranks = [member for member in self.by_pid.values() if self.is_rank(member)]
        return any(f.origin != "thread" for member in ranks for f in self._failures(member, "", oom=False))

    def _failures(self, member: Member, log: str, oom: bool) -> list[Failure]:
        failures = [self._raised(member, event, phase) for event, phase in member.exceptions]
        explained = any(failure.origin != "thread" for failure in failures)
        origin: Origin = "main" if member.is_main else "child"
        rank, at = self.rank_of(member), member.died_at or time.time()
        code = member.code
        if code is None:
            vanished = bool(member.groups) and not (member.is_main or member.connected or member.ended)
            if vanished and not explained and not member.signalled_by_parent:
                failures.append(Failure(rank, "exit", at, "died before its end, unnoticed", "body", origin))
        elif self._died_badly(member, code) and (code < 0 or not explained):
            crash = crashes.death(code, rank=rank, at=at, phase=member.phase, origin=origin, log=log, oom=oom)
            matters = self.is_rank(member) or (member.worker and -code in crashes.CRASH_SIGNALS)
            if matters or -code in crashes.CRASH_SIGNALS:
                failures.append(replace(crash, incidental=not matters))
        return failures

    @staticmethod
    def _died_badly(member: Member, code: int) -> bool:
        if code == 0:
            return member.is_main and not member.ended
        return -code not in member.signalled_by_parent or -code == signal.SIGABRT

    def _raised(self, member: Member, event: wire.Message, phase: Phase) -> Failure:
        chain = tuple(Raised(tuple(link["classes"]), link["message"]) for link in event["chain"])
        if chain[0].name == "SystemExit" and len(chain) > 1:
            chain = (*chain[1:], chain[0])  # `except ...: sys.exit(1)`, as torch's spawn does
        exits = chain[0].name == "SystemExit"
        message = chain[0].message
        in_thread = event["origin"] == "thread"
        helper = not (self.is_rank(member) or member.worker or self._launches_itself)
        return Failure(
            rank=self.rank_of(member),
            kind="exit" if exits else "exception",
            at=event["at"],
            message=f"exited with code {message}" if exits and message.lstrip("-").isdigit() else message,
            phase=phase,
            origin="thread" if in_thread else "main" if member.is_main else "child",
            chain=chain,
            traceback=event["traceback"],
            incidental=helper or (in_thread and phase == "teardown" and event["daemon"]),
        )
