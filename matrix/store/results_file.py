"""results.json, a cell at a time: held whole, the text of a large run is bigger than the run."""

import json
from collections.abc import Iterator
from pathlib import Path

from matrix.store import journal
from matrix.store.compact import cell_from, many_cells
from matrix.store.results import CellResult, Run, RunInfo

_CELLS_BEGIN, _CELLS_END = b' "cells": [', b" ]"
_LAST_LINES_OF_A_CELL = (b'  {"', b"  }")  # it has one line or, from the first release, one for each key


def pieces_of(run: Run) -> Iterator[str]:
    """Yield its text, with a line for each cell."""
    yield run.model_dump_json(indent=1, exclude={"cells"}).removesuffix("\n}") + ',\n "cells": ['
    for number, cell in enumerate(run.cells):
        yield f"{',' if number else ''}\n  {cell.model_dump_json()}"
    yield "\n ]\n}\n"


def read(path: Path) -> Run:
    """Read a run in any layout of JSON. Raises OSError or ValueError.

    In a file that we wrote, indentation shows where a cell ends, so its text goes straight to pydantic.
    That takes less than half the time of a streaming parser such as ijson. The rest is parsed whole.
    """
    cells: list[CellResult] = []
    rest, in_cells, start = bytearray(), False, 0
    with path.open("rb") as file, many_cells():
        for line in file:
            rest += line
            if in_cells and line.startswith(_LAST_LINES_OF_A_CELL):
                cells.append(cell_from(bytes(rest[start:].rstrip(b",\r\n"))))
                del rest[start:]
            elif line.startswith(_CELLS_END):
                in_cells = False
            elif line.rstrip() == _CELLS_BEGIN:
                journal.check_format(json.loads(rest + b"]}").get("format", 0), path)
                in_cells, start = True, len(rest)
        found = json.loads(rest)
        journal.check_format(found.get("format") if isinstance(found, dict) else None, path)
        run = Run.model_validate(found)
    return run.model_copy(update={"cells": cells + run.cells})


def info_of(run: Run) -> RunInfo:
    return RunInfo(**{name: value for name, value in run if name != "cells"})
