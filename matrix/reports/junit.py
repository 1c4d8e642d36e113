"""JUnit XML that is red exactly when the command's exit code was not 0."""

import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from matrix.core.errors import ExitCode
from matrix.core.grouping import grouped
from matrix.core.text import counted, printable
from matrix.core.verdicts import Verdict
from matrix.reports import diagnoses, entries, numbers
from matrix.reports.commands import rerun_command
from matrix.reports.excerpts import excerpt
from matrix.reports.summary import headline
from matrix.reports.target import changes_by_cell, describe, target_side
from matrix.reports.terminal import entry_text
from matrix.store.decisions import Change, Qualification
from matrix.store.results import CellResult, Run

_Outcome = Literal["failure", "error", "skipped"] | None
_BY_EFFECT: dict[str, _Outcome] = {"no-go": "failure", "incomplete": "error", "go": None}
_WHOLE_RUN = "matrix"
_MAX_MESSAGE, _MAX_TRACEBACK = 1_000, 8_000
_CASES_AT_ONCE = 1_000  # as elements, those of a large run would take more memory than the run


@dataclass(frozen=True, slots=True)
class _Case:
    suite: str
    name: str
    outcome: _Outcome
    kind: str
    message: str
    text: str = ""
    seconds: float = 0.0
    properties: dict[str, str] = field(default_factory=dict)


def render(run: Run, qualification: Qualification | None, folder: Path) -> str:
    changes = changes_by_cell(qualification)
    cases = [_of_cell(run, cell, changes.get(cell.id), qualification is not None) for cell in run.cells]
    cases = _with_the_entries(cases, run, qualification) if qualification else cases
    cases += _of_decision(qualification, cases) if qualification else _of_gaps(run)
    cases += _of_targets(qualification) if qualification else []
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', _opening("testsuites", "matrix", cases)]
    for name, members in grouped((case.suite, case) for case in cases).items():
        lines.append(f"  {_opening('testsuite', name, members)}")
        lines += [_text(members[at : at + _CASES_AT_ONCE]) for at in range(0, len(members), _CASES_AT_ONCE)]
        lines.append("  </testsuite>")
    return "\n".join([*lines, "</testsuites>", ""])


def _opening(tag: str, name: str, cases: list[_Case]) -> str:
    empty = tostring(Element(tag, {"name": printable(name), **_totals(cases)}), encoding="unicode")
    return f"{empty.removesuffix(' />')}>"


def _text(cases: list[_Case]) -> str:
    holder = Element("some")
    holder.extend(map(_element, cases))
    indent(holder, level=1)
    return tostring(holder, encoding="unicode").removeprefix("<some>\n").removesuffix("\n  </some>")


def _outcome(cell: CellResult, change: Change | None, qualifying: bool) -> _Outcome:
    if cell.verdict is Verdict.INFRA_ERROR:
        return "error"
    if not cell.verdict.ran:
        return "skipped"
    if qualifying:  # a surprise on both sides does not stand in the way of the upgrade
        return _BY_EFFECT[change.effect] if change else None
    return "failure" if cell.is_surprise else None


def _message(cell: CellResult, change: Change | None) -> str:
    words = cell.verdict.value
    if cell.verdict is Verdict.FLAKY:
        words += f" {cell.hits} of {len(cell.attempts)}"
    if cell.expected and cell.verdict.ran:
        words += ", as expected" if cell.expected is cell.verdict else f", expected {cell.expected}"
    if change and cell.verdict.ran:
        return ": ".join(filter(None, [describe(change), change.detail]))
    return ": ".join(filter(None, [words, cell.why]))


def _of_cell(run: Run, cell: CellResult, change: Change | None, qualifying: bool) -> _Case:
    outcome = _outcome(cell, change, qualifying)
    lines = []
    if outcome in ("failure", "error"):
        lines += [excerpt(each, _MAX_MESSAGE) for each in diagnoses.in_words(cell)]
        lines.append(excerpt(cell.cause.traceback or "", _MAX_TRACEBACK) if cell.cause else "")
        ranks = [rank for attempt in cell.attempts[-1:] for rank in attempt.ranks]
        logs = dict.fromkeys(name for rank in ranks for name in (rank.log, rank.launcher_log) if name)
        lines += [f"Logs: {' '.join(logs)}" if logs else "", f"Rerun: {rerun_command(run, cell)}"]
    properties = {"id": cell.id, "verdict": cell.verdict.value}
    properties |= {"expected": cell.expected.value} if cell.expected else {}
    properties |= {"change": change.change.value} if change else {}
    return _Case(
        suite=cell.scenario,
        name=cell.title,  # no verdict here: CI systems follow a test by its name
        outcome=outcome,
        kind=change.change.value if change and cell.verdict.ran else cell.verdict.value,
        message=_message(cell, change),
        text="\n".join(filter(None, lines)),
        seconds=sum(attempt.seconds for attempt in cell.attempts),
        properties=properties,
    )


def _with_the_entries(cases: list[_Case], run: Run, qualification: Qualification) -> list[_Case]:
    """Tell each blocker in its cell's case. One that passed, and only shows that cause again, is not red."""
    sections = entries.sections(qualification, target_side(run, qualification))
    blockers = grouped(
        (item.cell, item) for items in sections.values() for item in items if item.effect != "go"
    )
    unexplained = changes_by_cell(
        qualification.model_copy(update={"changes": [c for c in qualification.changes if c.cause is None]})
    )
    told = []
    for cell, case in zip(run.cells, cases, strict=True):
        if items := blockers.get(cell.id):
            # The message has the first one's cause.
            whole = (replace(each, lead=None if at else 0) for at, each in enumerate(items))
            texts = (textwrap.dedent("\n".join(entry_text(each))) for each in whole)
            text = "\n\n".join(filter(None, [case.text, *texts]))
            outcome = case.outcome or _BY_EFFECT[items[0].effect]
            case = replace(case, outcome=outcome, message=items[0].cause or case.message, text=text)
        elif cell.verdict is Verdict.PASSED and not (
            cell.id in unexplained and unexplained[cell.id].effect != "go"
        ):
            case = replace(case, outcome=None)
        told.append(case)
    return told


def _of_gaps(run: Run) -> list[_Case]:
    """Add a failing case for an incomplete run, which skipped cells alone would leave green."""
    pending = sum(cell.pending for cell in run.cells)
    untested = sum(cell.verdict is Verdict.UNTESTED and not cell.pending for cell in run.cells)
    gaps = numbers.unseen(run)
    if pending:
        gaps.append(f"the run stopped before {counted(pending, 'cell')}")
    if untested and run.strict:
        gaps.append(f"{counted(untested, 'cell')} untested under --strict")
    explained = any(cell.verdict is Verdict.INFRA_ERROR for cell in run.cells)
    if not gaps and not explained and run.exit_code() is ExitCode.INCOMPLETE:
        gaps.append("no cell ran")
    return [_Case(_WHOLE_RUN, "the run is complete", "error", "incomplete", "; ".join(gaps))] if gaps else []


def _of_decision(qualification: Qualification, cases: list[_Case]) -> list[_Case]:
    """For a decision that no cell accounts for, such as one with a side that is untested."""
    outcome = _BY_EFFECT[qualification.decision]
    if outcome is None or any(case.outcome == outcome for case in cases):
        return []
    blocking = (change for change in qualification.changes if change.effect != "go")
    text = "\n".join(dict.fromkeys(f"{change.scenario}: {change.detail}" for change in blocking))
    return [_Case(_WHOLE_RUN, "the decision", outcome, qualification.decision, headline(qualification), text)]


def _of_targets(qualification: Qualification) -> list[_Case]:
    """Only the chosen target gates, so another that is not go is skipped, and not red."""
    return [
        _Case(
            f"{_WHOLE_RUN} targets",
            f"torch {each.to}",
            None if each.decision == "go" else "skipped",
            each.decision,
            ": ".join(filter(None, [each.decision, each.why])),
        )
        for each in qualification.targets
    ]


def _totals(cases: list[_Case]) -> dict[str, str]:
    outcomes = [case.outcome for case in cases]
    return {
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "skipped": str(outcomes.count("skipped")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _element(case: _Case) -> Element:
    names = {"classname": printable(case.suite), "name": printable(case.name)}
    element = Element("testcase", names, time=f"{case.seconds:.3f}")
    if case.properties:
        properties = SubElement(element, "properties")
        for name, value in case.properties.items():
            SubElement(properties, "property", name=name, value=printable(value))
    message = excerpt(case.message, _MAX_MESSAGE)
    if case.outcome:
        result = SubElement(element, case.outcome, type=case.kind, message=message)
        result.text = f"{message}\n{printable(case.text)}".rstrip()
    elif message != Verdict.PASSED.value:
        SubElement(element, "system-out").text = message
    return element
