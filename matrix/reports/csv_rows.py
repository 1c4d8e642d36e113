"""One line for each cell, for spreadsheets and data frames."""

import csv
import io
import json
from pathlib import Path

from matrix.core.text import printable
from matrix.reports.target import changes_by_cell
from matrix.store.decisions import Change, Qualification
from matrix.store.results import CellResult, Run

COLUMNS = (
    "id scenario params torch torch_version backend world_size nodes verdict expected surprise "
    "attempts hits seconds reason cause change effect waived cpu_seconds peak_memory peak_gpu_memory metric"
).split()
_FORMULA_STARTS = ("=", "+", "-", "@")


def render(run: Run, qualification: Qualification | None, folder: Path) -> str:
    changes, out = changes_by_cell(qualification), io.StringIO()
    writer = csv.DictWriter(out, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for cell in run.cells:
        writer.writerow({name: _field(value) for name, value in _row(cell, changes.get(cell.id)).items()})
    return out.getvalue()


def _row(cell: CellResult, change: Change | None) -> dict[str, object]:
    row = {
        **cell.model_dump(mode="json", include=set(COLUMNS) - {"attempts", "cause"}),
        "params": json.dumps(cell.params, ensure_ascii=False) if cell.params else None,
        "surprise": cell.is_surprise,
        "attempts": len(cell.attempts),
        "hits": cell.hits,
        "seconds": round(sum(attempt.seconds for attempt in cell.attempts), 2),
        "cause": cell.cause.summary() if cell.cause else None,
        "cpu_seconds": round(sum(attempt.cpu_seconds or 0 for attempt in cell.attempts), 2) or None,
        "peak_memory": max((attempt.peak_memory or 0 for attempt in cell.attempts), default=0) or None,
        "peak_gpu_memory": max((each.peak_gpu_memory or 0 for each in cell.attempts), default=0) or None,
    }
    if change:
        row["metric"] = change.metric
        row |= {"change": change.change.value, "effect": change.effect, "waived": change.waived}
    return row


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(" ".join(value.split("\n"))).strip()
    # A spreadsheet would run it as a formula; the apostrophe makes it text.
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
