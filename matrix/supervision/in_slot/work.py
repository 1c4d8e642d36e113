"""The work of a rank's processes, and what went wrong in them without failing the rank."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from matrix.observation import Mishap, Work
from matrix.rankside.in_rank.work import PROGRAMS
from matrix.supervision.in_slot.failures import of_process
from matrix.supervision.in_slot.process_tree import Process, ProcessTree

_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d")


def work_of(tree: ProcessTree, log: str) -> Work:
    told = [process.work for process in tree.by_pid.values() if process.work]
    counts = sum((Counter(each.counts) for each in told), Counter[str]())
    counts[PROGRAMS] = sum(map(_runs_a_script_of_the_job, tree.by_pid.values()))
    return Work(
        dict(counts),
        frozenset(name for each in told for name in each.uncountable),
        max((each.last_at for each in told), default=0.0),
        tuple(mishap for process in tree.by_pid.values() for mishap in _mishaps(tree, process, log)),
    )


def _mishaps(tree: ProcessTree, process: Process, log: str) -> Iterator[Mishap]:
    for each in process.logged:
        yield Mishap("logged", each.exception.rpartition(".")[2], each.message, each.traceback)
    if not _is_a_stage(tree, process):
        return
    program, failures = _program(process), of_process(tree, process, log, oom=False)
    for failure in failures:
        if failure.fatal:
            name = failure.chain[0].name if failure.kind == "exception" else failure.signal
            yield Mishap("process", name, failure.message, failure.traceback, program)
    if not failures and process.code is None and not (process.ended or process.signalled_by_parent):
        yield Mishap("process", None, "crashed or was killed", None, program)


def _is_a_stage(tree: ProcessTree, process: Process) -> bool:
    """Libraries start Pythons too, to try things out, and they look at how those end."""
    if process.is_main or process.worker or not process.interpreter:
        return False
    parent = tree.by_pid.get(process.interpreter.parent)
    return _runs_a_script_of_the_job(process) or not (parent and parent.was_heard)


def _runs_a_script_of_the_job(process: Process) -> bool:
    script = _script(process)
    is_our_entry_point = process.is_main and process.reports_its_end
    return not is_our_entry_point and script.endswith(".py") and not _LIBRARY.search(script)


def _script(process: Process) -> str:
    """A file, a module, or `-c`."""
    words = process.interpreter.arguments if process.interpreter else []
    return next((word for word in words if word == "-c" or not word.startswith("-")), "")


def _program(process: Process) -> str:
    script = os.path.basename(_script(process))
    return f"python {script}".strip() if script in ("", "-c") else script
