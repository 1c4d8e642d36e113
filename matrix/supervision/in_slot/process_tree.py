"""What each Python process of a rank has told us."""

import contextlib
import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from matrix.core.observation import Group, Phase, Tests, Usage
from matrix.rankside import messages, processes, wire
from matrix.rankside.in_rank.reporter import exit_status_file
from matrix.rankside.messages import ExceptionRaised, InterpreterStarted, Sample, TracebackLogged, WorkCount
from matrix.supervision.orders import RankOrder

logger = logging.getLogger(__name__)
_MAX_EXCEPTIONS = 20
_MAX_DUMP_LINES = 5000


@dataclass(eq=False)
class Process:
    """The rank's own process, or one that it started."""

    pid: int
    is_main: bool
    connected: bool = False
    was_heard: bool = False
    interpreter: InterpreterStarted | None = None  # None for a fork
    started: bool = False
    worker: bool = False  # made by multiprocessing
    daemon: bool = False
    rank: int | None = None  # as given to init_process_group
    was_given_a_rank: bool = False  # by a job's launcher
    torch_version: str | None = None
    ended: bool = False
    reports_its_end: bool = True  # otherwise its exit is its end
    used_cuda: bool | None = None
    usage: Usage = Usage()  # as last seen
    work_seconds: float | None = None
    code: int | None = None
    code_was_read: bool = False  # by its parent, which could then judge for itself
    died_at: float = 0.0
    signalled_by_parent: set[int] = field(default_factory=set)
    exceptions: list[tuple[ExceptionRaised, Phase]] = field(default_factory=list)
    logged: list[TracebackLogged] = field(default_factory=list)
    work: WorkCount | None = None
    groups: list[Group] = field(default_factory=list)
    dump: list[str] = field(default_factory=list)
    sample: Sample = Sample()  # the latest
    sampled: bool = False
    unread_samples: list[Sample] = field(default_factory=list)

    @property
    def phase(self) -> Phase:
        return "teardown" if self.ended else "body"

    @property
    def is_a_rank(self) -> bool:
        return bool(self.groups) or self.was_given_a_rank

    @property
    def joined(self) -> bool:
        return any(group.joined for group in self.groups)


class ProcessTree:
    def __init__(self, pid: int, order: RankOrder) -> None:
        self.main = Process(pid, is_main=True, started=not order.in_python, reports_its_end=order.in_python)
        self.by_pid = {pid: self.main}
        self.subgroup_backends: set[str] = set()
        self.tests = Tests()
        self.outliving: list[int] = []  # the children that a finished launcher is kept waiting for
        self.wanted_ports: set[int] = set()  # since the last heartbeat
        self._seen_with_torch = Counter[int]()
        self.sealed = False  # after this, only stack dumps are taken in
        self._rank, self._first_rank, self.is_job = order.rank, order.first_rank, order.is_job
        address, port = order.master
        self._given_addresses = {f"{host}:{port}" for host in (address, "localhost", "127.0.0.1")}

    def process(self, pid: int) -> Process:
        return self.by_pid.setdefault(pid, Process(pid, is_main=False))

    def rank_of(self, process: Process) -> int:
        return process.rank if self._rank is None and process.rank is not None else self._first_rank

    def ranks(self) -> list[Process]:
        """List the ranks, and no helpers. Until a script's own group is complete, any child may be one."""
        everyone = list(self.by_pid.values())
        unsure = self._rank is None and not self.is_job and not any(process.joined for process in everyone)
        return [process for process in everyone if process.is_main or process.is_a_rank or unsure]

    def hear(self, process: Process, line: bytes) -> None:
        if not line.startswith(wire.START):
            if len(process.dump) < _MAX_DUMP_LINES:
                process.dump.append(line.decode(errors="replace"))
        elif not self.sealed:
            self._apply(process, wire.decode(line))

    def _apply(self, process: Process, report: messages.Message) -> None:
        if not isinstance(report, (Sample, WorkCount)):  # and not the job's own text, which is in the results
            has_text = isinstance(report, (ExceptionRaised, TracebackLogged, InterpreterStarted))
            told = type(report).__name__ if has_text else report
            logger.debug("rank %d, process %d: %s", self.rank_of(process), process.pid, told)
        match report:
            case Sample():
                process.sample, process.sampled = report, True
                process.unread_samples.append(report)
            case WorkCount():
                process.work = report
            case InterpreterStarted():
                process.interpreter = report
            case TracebackLogged() if not process.ended:
                process.logged.append(report)
            case messages.BodyStarted():
                process.started = True
            case messages.BodyEnded(used_cuda, torch_version, cpu, peak, on_gpu, early, crowding, worked):
                process.ended, process.used_cuda, process.torch_version = True, used_cuda, torch_version
                process.usage, process.work_seconds = Usage(cpu, peak, on_gpu, early, crowding), worked
            case messages.HasRank(rank) if self.is_job:  # the helpers of a rank inherit its number
                if not any(other.connected and other.rank == rank for other in self.by_pid.values()):
                    process.rank, process.was_given_a_rank = rank, True
            case messages.IsWorker(daemon):
                process.worker, process.daemon = True, daemon
            case ExceptionRaised() if len(process.exceptions) < _MAX_EXCEPTIONS or report.origin == "main":
                process.exceptions.append((report, process.phase))
                if report.origin == "test":
                    self.tests = replace(self.tests, failed=True)
            case messages.TestSeen(passed):
                self.tests = replace(self.tests, collected=True, passed=self.tests.passed or passed)
            case messages.GroupRequested(backend, world_size, rank, address, at, torch_version):
                fixed = None if address in self._given_addresses else address
                in_child = not process.is_main and not (self._rank is not None and process.was_given_a_rank)
                is_anothers = self._rank is not None and rank not in (None, self._rank)
                process.groups.append(
                    Group(backend, world_size, fixed, False, in_child, at, rank, is_anothers)
                )
                process.rank, process.torch_version = rank, torch_version
            case messages.GroupJoined() if process.groups:
                process.groups[-1] = replace(process.groups[-1], joined=True)
            case messages.SubgroupRequested(backend):
                self.subgroup_backends.add(backend)
            case messages.ExitCalled(code) if not process.is_main:
                process.code = code
            case messages.ChildExited(at, pid, code):
                child = self.process(pid)
                child.code, child.died_at = code, min(child.died_at or at, at)
            case messages.ChildCodeRead(pid):
                self.process(pid).code_was_read = True
            case messages.ChildSignalled(pid, signal):
                self.process(pid).signalled_by_parent.add(signal)
            case messages.WaitingForChildren(pids):
                self.outliving = pids
            case messages.WantsPort(port):
                self.wanted_ports.add(port)

    def read_exit_statuses(self, folder: str) -> None:
        """Read those of the processes whose parent, such as a shell, told us nothing."""
        for process in self.by_pid.values():
            if process.ended and not process.is_main and process.code is None and not process.connected:
                with contextlib.suppress(OSError, IndexError):
                    process.code = Path(exit_status_file(folder, process.pid)).read_bytes()[0]

    def look_for_unwatched(self) -> None:
        for pid in processes.family(self.main.pid):
            if not self._was_heard(pid) and "/libtorch" in processes.read(f"/proc/{pid}/maps"):
                self._seen_with_torch[pid] += 1

    @property
    def has_unwatched(self) -> bool:
        """Whether a process used torch without our hooks. Seen only once, it was a fork about to exec."""
        return any(times > 1 and not self._was_heard(pid) for pid, times in self._seen_with_torch.items())

    def _was_heard(self, pid: int) -> bool:
        return pid in self.by_pid and self.by_pid[pid].was_heard

    def disconnect(self, process: Process, at: float) -> None:
        if not self.sealed:
            process.connected, process.died_at = False, process.died_at or at
