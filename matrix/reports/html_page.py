"""One self-contained HTML file. Its template, style and scripts are in `page/`."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from matrix.core.place import ScenarioName
from matrix.core.text import counted
from matrix.core.verdicts import Verdict
from matrix.judging.endings import is_a_fault
from matrix.reports import checkpoint_grid, entries, numbers, page_data, plots
from matrix.reports.excerpts import excerpt
from matrix.reports.grid import rows_of
from matrix.reports.marks import MARKS
from matrix.reports.markup import is_web_address
from matrix.reports.summary import summary_of
from matrix.reports.table import by_reason, tally
from matrix.reports.target import changes_by_checkpoint, target_side
from matrix.reports.unreached import unreached_faults
from matrix.store.decisions import EXIT_CODES, Qualification
from matrix.store.results import Run

_FILES = Path(__file__).with_name("page")
_STYLES = ("page.css", "heatmap.css", "panel.css", "numbers.css")
_SCRIPTS = ("common.js", "view.js", "search.js", "rows.js", "panel.js", "heatmap.js", "controls.js")
_MAX_PROSE = 1_000


def render(run: Run, qualification: Qualification | None, folder: Path) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_prose,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["web_address"] = is_web_address
    templates.filters["counted"] = counted
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    unreached = unreached_faults(run, qualification, folder)
    explored = run.only([*run.cells, *unreached]) if unreached else run
    figures, undrawn = plots.figures_of(qualification) if qualification else ([], 0)
    verdicts = {cell.verdict for cell in explored.cells}
    details, texts = _as_lines(*page_data.details(explored, qualification, folder))
    return templates.get_template("page.html").render(
        run=run,
        qualification=qualification,
        summary=summary_of(qualification, target_side(run, qualification)) if qualification else None,
        ids={cell.id for cell in run.cells},
        bugs=len({ScenarioName(cell.scenario).family for cell in run.cells if is_a_fault(cell)}),
        marks={verdict.value: mark for verdict, mark in MARKS.items() if verdict in verdicts},
        status=(EXIT_CODES[qualification.decision] if qualification else run.exit_code()).name.lower(),
        surprises=sum(cell.is_surprise for cell in run.cells),
        tally=tally(run),
        untested=by_reason(run.having(Verdict.UNTESTED)),
        broken=by_reason(run.having(Verdict.INFRA_ERROR)),
        unseen=numbers.unseen(run),
        urgent=entries.URGENT,
        meanings=entries.MEANINGS,
        figures=figures,
        undrawn=undrawn,
        frame=plots,
        costs=plots.costs_by_row(qualification) if qualification else {},
        grids=checkpoint_grid.grids_of(run, changes_by_checkpoint(qualification)),
        corner=checkpoint_grid.CORNER,
        rows=rows_of(run),
        index=_embedded(page_data.index(explored, qualification, [cell.id for cell in unreached])),
        details=details,
        texts=texts,
        style=style,
        script=script,
        # A second guard: should markup ever slip through, it can neither run nor fetch.
        policy=Markup(f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"),
    )


def _prose(value: object) -> object:
    return excerpt(value, _MAX_PROSE) if type(value) is str else value


def _joined(names: tuple[str, ...]) -> Markup:
    return Markup("\n".join((_FILES / name).read_text(encoding="utf-8") for name in names))


def _embedded(data: object) -> Markup:
    """Write JSON without a `<`, so that nothing in it can close the element that holds it."""
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _as_lines(details: Sequence[object], texts: list[str]) -> tuple[Markup, Markup]:
    """A line for each cell, so that the page can read one without the rest."""
    return Markup("\n".join(_embedded(each) if each else "null" for each in details)), _embedded(texts)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
