"""faulthandler's dump as a readable stack."""

import linecache
import re
from dataclasses import dataclass

from matrix.core.observation import Phase, Waiting
from matrix.diagnosis.joblog.own_code import LIBRARY
from matrix.supervision.keepers import BOOT_FOLDER

_FRAME = re.compile(r'\s+File "(.*)", line (\d+|\?+) in (.*)')
_OURS = str(BOOT_FOLDER.parent)


@dataclass(frozen=True)
class _Frame:
    file: str
    line: int
    function: str

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        header = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{header}\n    {self.source}" if self.source else header


def _threads(dump: list[str]) -> list[list[_Frame]]:
    """The script's threads, the main one first, each with its outermost frame first."""
    threads: list[list[_Frame]] = []
    for line in dump:
        if line.startswith(("Thread ", "Current thread ")):
            threads.insert(0, [])
        elif (frame := _FRAME.fullmatch(line)) and threads:
            file = frame[1].encode().decode("unicode_escape")  # faulthandler writes ASCII only
            threads[0].insert(0, _Frame(file, int(frame[2]) if frame[2].isdigit() else 0, frame[3]))
    kept = [
        [frame for frame in thread if not frame.file.startswith(_OURS)]
        for thread in threads
        if thread and thread[0].function != "_answer_samples"
    ]
    return [thread for thread in kept if thread]


def read_dump(dump: list[str], rank: int, phase: Phase) -> Waiting:
    threads = _threads(dump)
    if not threads:
        place = "the interpreter's teardown" if phase == "teardown" else "native code (no Python stack)"
        return Waiting(rank, phase, place, f"(in {place})", in_torch=False)
    titles = ["Main thread", *(f"Thread {number}" for number in range(1, len(threads)))]
    stack = "\n".join(
        "\n".join([f"{title} (most recent call last):", *map(str, thread)])
        for title, thread in zip(titles, threads, strict=True)
    )
    innermost = threads[0][-1]
    own = next((frame for frame in reversed(threads[0]) if not LIBRARY.search(frame.file)), innermost)
    place = f"{own.file.rpartition('/')[2]}:{own.line} `{own.source or own.function}`"
    if own is not innermost:
        place += f" in {innermost.function}"
    linecache.clearcache()
    return Waiting(rank, phase, place, stack, in_torch="/torch/" in innermost.file)
