"""Which of the things that a rank's processes told us amount to a failure of the rank."""

import re
import signal
import time
from dataclasses import replace

from matrix.core.observation import Failure, Origin, Phase, Raised
from matrix.rankside.messages import ExceptionRaised
from matrix.supervision.in_slot import crashes
from matrix.supervision.in_slot.process_tree import Process, ProcessTree


def a_rank_has_failed(tree: ProcessTree, reports_checks: bool) -> bool:
    """Whether one has failed for certain, so that the attempt can stop. A check judges its own children."""
    ranks = [each for each in tree.by_pid.values() if each.is_main or (each.is_a_rank and not reports_checks)]
    return any(failure.fatal for process in ranks for failure in of_process(tree, process, "", oom=False))


def failures_of(tree: ProcessTree, log: str, oom: bool) -> list[Failure]:
    """List a rank's failures. A helper's counts only if the script dies of it, or never looks."""
    _name_the_signal(tree)
    own = {process: of_process(tree, process, log, oom) for process in tree.by_pid.values()}
    counted = tree.ranks()
    counted += [process for process in own if process not in counted and _went_unseen(process, own[process])]
    for process in counted:  # which grows, since a helper may pass on the failure of a helper of its own
        for failure in own[process]:
            child = _passed_on_by(failure, [other for other in own if other is not process])
            if child is not None and child not in counted:
                counted.append(child)
    if not tree.main.reports_its_end:
        counted = _without_the_launcher(tree, counted, own)
    return [failure for process in counted for failure in own[process]]


def _name_the_signal(tree: ProcessTree) -> None:
    """Take the last child's signal from a shell, which reaps it unseen but exits with 128 plus that."""
    number = (tree.main.code or 0) - 128
    if not tree.main.reports_its_end and number in (*crashes.CRASH_SIGNALS, signal.SIGKILL):
        vanished = [
            each for each in tree.by_pid.values() if each.code is None and not (each.ended or each.worker)
        ]
        if last := max(vanished, key=lambda process: process.died_at, default=None):
            last.code = -number


def _without_the_launcher(
    tree: ProcessTree, counted: list[Process], own: dict[Process, list[Failure]]
) -> list[Process]:
    """Leave out a shell or a launcher, which only passes on the failure of what it ran."""
    fatal = [process for process in own if not process.is_main and any(each.fatal for each in own[process])]
    if any(process.is_a_rank for process in fatal):
        return [process for process in counted if process.is_a_rank or process.worker]
    if fatal and own[tree.main] and not tree.main.is_a_rank and not tree.main.exceptions:
        return [max(fatal, key=lambda process: process.died_at)]
    return counted


def _went_unseen(process: Process, failures: list[Failure]) -> bool:
    """Whether a worker had an accident unnoticed, like a thread: `Process.join()` says nothing of it."""
    accident = any(
        -(process.code or 0) in crashes.CRASH_SIGNALS
        or (failure.kind == "exception" and failure.chain[0].name != "KeyboardInterrupt")
        for failure in failures
    )
    return process.worker and accident and not process.code_was_read and not process.signalled_by_parent


def _passed_on_by(failure: Failure, others: list[Process]) -> Process | None:
    """The child whose failure this one only reports: the one that it names, or else the last to fail."""
    failed = [other for other in others if other.code and not other.signalled_by_parent and not other.is_main]
    pids = re.findall(r"\bpid\b\D{0,8}(\d+)", failure.message)
    if named := [other for other in failed if str(other.pid) in pids]:
        return min(named, key=lambda other: other.died_at)
    return max(failed, key=lambda other: other.died_at, default=None) if failure.reports_a_child else None


def of_process(tree: ProcessTree, process: Process, log: str, oom: bool) -> list[Failure]:
    rank = tree.rank_of(process)
    raised: dict[str, list[Failure]] = {"main": [], "thread": [], "test": []}
    for report, phase in process.exceptions:
        raised[report.origin].append(_raised(_origin(tree, process), rank, report, phase))
    # A handler that answers the parent's SIGTERM with sys.exit(143) only obeys.
    endings = [
        each for each in raised["main"][:1] if not (each.kind == "exit" and process.signalled_by_parent)
    ]
    if (death := _death(tree, process, rank, log, oom)) and (death.kind == "signal" or not endings):
        endings.append(death)
    tests = raised["test"] if endings or not process.ended else []
    if tests and endings and endings[0].kind == "exit":  # the runner's exit code stands for these
        return [*raised["thread"], *(replace(test, fatal=True) for test in tests), *endings[1:]]
    return [*raised["thread"], *tests, *endings]


def _origin(tree: ProcessTree, process: Process) -> Origin:
    """Say whether it counts as a child. The ranks of a command are all children, and so are nobody's."""
    is_a_commands = not tree.main.reports_its_end and (process.is_a_rank or not process.worker)
    return "main" if process.is_main or is_a_commands else "child"


def _death(tree: ProcessTree, process: Process, rank: int, log: str, oom: bool) -> Failure | None:
    origin = _origin(tree, process)
    at, code = process.died_at or time.time(), process.code
    if code is None:
        vanished = bool(process.groups) and not (process.is_main or process.connected or process.ended)
        if vanished and not process.signalled_by_parent:
            return Failure(rank, "exit", at, "died before its end, unnoticed", "body", origin)
        return None
    if code == 0 and (process.ended or not process.is_main or not process.reports_its_end):
        return None
    if process.signalled_by_parent and (code > 0 or -code in process.signalled_by_parent - {signal.SIGABRT}):
        return None
    is_python = process.is_main or process.ended or process.worker or process.groups or process.sampled
    if not is_python and -code not in crashes.CRASH_SIGNALS:  # any program, such as a grep that found nothing
        return None
    # In a command, nothing reports a call of sys.exit, so it looks like a failure after the body's end.
    phase = "body" if code > 0 and not tree.main.reports_its_end else process.phase
    return crashes.death(code, rank=rank, at=at, phase=phase, origin=origin, log=log, oom=oom)


def _raised(origin: Origin, rank: int, report: ExceptionRaised, phase: Phase) -> Failure:
    chain = tuple(Raised(tuple(classes), message) for classes, message in report.chain)
    if chain[0].name == "SystemExit" and len(chain) > 1:
        chain = (*chain[1:], chain[0])  # `except ...: sys.exit(1)`, as torch's spawn does
    exits = chain[0].name == "SystemExit"
    message = chain[0].message
    in_thread = report.origin == "thread"
    return Failure(
        rank=rank,
        kind="exit" if exits else "exception",
        at=report.at,
        message=f"exited with code {message}" if exits and message.lstrip("-").isdigit() else message,
        phase=phase,
        origin="thread" if in_thread else origin,
        chain=chain,
        traceback=report.traceback,
        incidental=in_thread and phase == "teardown" and report.in_daemon_thread,
        fatal=report.origin == "main",
        idle_thread=("daemon" if report.in_daemon_thread else "joined") if report.in_idle_thread else None,
    )
