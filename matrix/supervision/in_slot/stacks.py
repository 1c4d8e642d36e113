"""faulthandler's dump as a readable stack."""

import linecache
import re
from traceback import FrameSummary, format_list

from matrix.core.observation import Phase, Waiting
from matrix.diagnosis.joblog.own_code import LIBRARY
from matrix.rankside.in_rank import ray_train
from matrix.supervision.keepers import BOOT_FOLDER

_FRAME = re.compile(r'\s+File "(.*)", line (\d+|\?+) in (.*)')
_OURS = str(BOOT_FOLDER.parent)


def _threads(dump: list[str]) -> list[list[FrameSummary]]:
    """The script's threads, the one that runs it first, each with its outermost frame first."""
    threads: list[list[FrameSummary]] = []
    for line in dump:
        if line.startswith(("Thread ", "Current thread ")):
            threads.insert(0, [])
        elif (frame := _FRAME.fullmatch(line)) and threads:
            file = frame[1].encode().decode("unicode_escape")  # faulthandler writes ASCII only
            threads[0].insert(0, FrameSummary(file, int(frame[2]) if frame[2].isdigit() else 0, frame[3]))
    threads.sort(key=lambda thread: all(frame.filename != ray_train.__file__ for frame in thread))
    kept = [
        [frame for frame in thread if not frame.filename.startswith(_OURS)]
        for thread in threads
        if thread and thread[0].name != "_answer_samples"
    ]
    return [thread for thread in kept if thread]


def read_dump(dump: list[str], rank: int, phase: Phase) -> Waiting:
    threads = _threads(dump)
    if not threads:
        place = "the interpreter's teardown" if phase == "teardown" else "native code (no Python stack)"
        return Waiting(rank, phase, place, f"(in {place})", in_torch=False)
    titles = ["Main thread", *(f"Thread {number}" for number in range(1, len(threads)))]
    stack = "\n".join(
        f"{title} (most recent call last):\n{''.join(format_list(thread)).rstrip()}"
        for title, thread in zip(titles, threads, strict=True)
    )
    innermost = threads[0][-1]
    own = next((frame for frame in reversed(threads[0]) if not LIBRARY.search(frame.filename)), innermost)
    place = f"{own.filename.rpartition('/')[2]}:{own.lineno} `{own.line or own.name}`"
    if own is not innermost:
        place += f" in {innermost.name}"
    linecache.clearcache()
    return Waiting(rank, phase, place, stack, in_torch="/torch/" in innermost.filename)
