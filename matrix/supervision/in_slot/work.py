"""The work of a rank's processes, and what went wrong in them without failing the rank."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from matrix.core.observation import Mishap, Work
from matrix.core.tracebacks import frames_in
from matrix.diagnosis.joblog.own_code import LIBRARY, own_frame
from matrix.rankside.in_rank.probes.work import PROGRAMS
from matrix.supervision.in_slot.failures import of_process
from matrix.supervision.in_slot.process_tree import Process, ProcessTree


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
    if process.is_main or process.worker:
        return
    is_a_stage, program = _is_a_stage(tree, process), _program(process)
    failures = of_process(tree, process, log, oom=False)
    for failure in failures:
        if failure.fatal and (is_a_stage or own_frame(frames_in(failure.traceback or ""))):
            name = failure.chain[0].name if failure.kind == "exception" else failure.signal
            yield Mishap("process", name, failure.message, failure.traceback, program)
    has_vanished = process.code is None and not (failures or process.ended or process.signalled_by_parent)
    if is_a_stage and has_vanished:
        yield Mishap("process", None, "crashed or was killed", None, program)


def _is_a_stage(tree: ProcessTree, process: Process) -> bool:
    """Whether the job started it. Libraries start Pythons too, to try things, and look at how they end."""
    if not process.interpreter:
        return False
    parent = tree.by_pid.get(process.interpreter.parent)
    return _runs_a_script_of_the_job(process) or not (parent and parent.was_heard)


def _runs_a_script_of_the_job(process: Process) -> bool:
    script = _script(process)
    is_our_entry_point = process.is_main and process.reports_its_end
    return not is_our_entry_point and script.endswith(".py") and not LIBRARY.search(script)


def _script(process: Process) -> str:
    """Return what it runs: a file, a module, or `-c`."""
    words = process.interpreter.arguments if process.interpreter else []
    plain = (word for before, word in pairwise(["", *words]) if before not in ("-W", "-X"))
    return next((word for word in plain if word == "-c" or not word.startswith("-")), "")


def _program(process: Process) -> str:
    script = os.path.basename(_script(process))
    return f"python {script}".strip() if script in ("", "-c") else script
