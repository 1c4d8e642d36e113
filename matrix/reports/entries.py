"""What a qualification found, under headings, with one entry for each cause."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from matrix.core.grouping import grouped
from matrix.core.place import ScenarioName
from matrix.core.text import listed, some_of, without_incidentals
from matrix.core.verdicts import Verdict
from matrix.judging.endings import ending_of, is_a_fault
from matrix.reports import causes, diagnoses, findings
from matrix.reports.item import Item, Pointer
from matrix.reports.next_steps import next_step
from matrix.reports.workarounds import Workaround, workarounds_for
from matrix.spec.handoff import without_the_writer
from matrix.spec.programs import Pytest
from matrix.store.decisions import (
    SEVERITY,
    Boundary,
    Change,
    ChangeKind,
    Exposure,
    Qualification,
    RootCause,
    worst_of,
)
from matrix.store.results import CellResult, ScenarioInfo
from matrix.upgrade.questions import QUESTIONS
from matrix.upgrade.sides import Side

_HEADINGS = {question.name: question.heading for question in QUESTIONS}
EXPOSURE, STILL_THERE, NOT_REACHED = "Exposure", "Bugs still there", "Not reached"
FIXES, WAIVED, HARMLESS = "Fixes", "Waived", "Harmless differences"
BLOCKERS = [*dict.fromkeys(_HEADINGS.values()), "Bugs in what is new", "Not judged", "No way back"]
URGENT = [*BLOCKERS, HARMLESS, EXPOSURE, WAIVED]
_MINOR = ["Failing in another way", "No longer applicable"]
_ORDER = [*BLOCKERS, HARMLESS, EXPOSURE, STILL_THERE, NOT_REACHED, FIXES, *_MINOR, WAIVED]
MEANINGS = {
    EXPOSURE: "Faults in code that your job calls. They are no worse than before, so they do not block.",
    STILL_THERE: "Known faults that the target has, and that the upgrade does not change.",
    NOT_REACHED: "Known faults of the target in code that your job was not seen to call.",
    FIXES: "What the upgrade fixes.",
}
_MAX_PARAMS_NAMED, _MAX_SUBJECTS_NAMED = 2, 14
Sections = dict[str, list[Item]]


def sections(qualification: Qualification, after: Side, by_subject: bool = True) -> Sections:
    """`by_subject`: each operator or call of a sweep that needs attention gets an entry of its own."""
    by_id = {cell.id: cell for cell in after.cells.values()}
    exposed = {key for each in qualification.exposure for key in each.cells}
    groups: dict[tuple[str, object], list[Change]] = {}
    explained = grouped((change.cause, change) for change in qualification.changes)
    for change in explained.get(None, []):
        title = _title(change)
        if change.reached is not False and (title in URGENT or change.to.id not in exposed):
            key = _kind(change, after, by_id, by_subject or bool(change.reached)) if title in URGENT else ""
            groups.setdefault((title, (_entry_name(change.scenario, after), key)), []).append(change)
    found: Sections = {title: [] for title in _ORDER}
    for place, cause in enumerate(qualification.causes):
        changes = sorted(
            explained.pop(place, []), key=lambda c: (-SEVERITY[c.effect], _ORDER.index(_title(c)))
        )
        title = _title(changes[0]) if changes else HARMLESS if cause.effect == "go" else BLOCKERS[0]
        found[title].append(_caused(cause, changes, qualification, after, by_id))
    for (title, _), changes in groups.items():
        found[title].append(_changed(changes, qualification, after, by_id))
    listed_changes = [*(c for c in qualification.changes if c.cause is not None), *chain(*groups.values())]
    told = {change.to.id for change in listed_changes if not change.metric}
    if qualification.reach:
        found[EXPOSURE] = [
            _exposed(each, [by_id[key] for key in each.cells if key in by_id], after)
            for each in qualification.exposure
            if told.isdisjoint(each.cells)
        ]
        found[NOT_REACHED] = [_not_reached(name, after) for name in qualification.reach.not_reached]
    else:
        told.update(qualification.only_on_target)
        faults = (cell for cell in after.cells.values() if is_a_fault(cell) and cell.id not in told)
        remaining = grouped((_entry_name(cell.scenario, after), cell) for cell in faults)
        found[STILL_THERE] = [_still_there(cells, after) for cells in remaining.values()]
    return {title: items for title, items in found.items() if items}


def _title(change: Change) -> str:
    if change.waived:
        return WAIVED
    if change.effect == "incomplete":
        return "Not judged"
    return {
        ChangeKind.NO_ROLLBACK: "No way back",
        ChangeKind.REGRESSION: _HEADINGS.get(change.question, BLOCKERS[0]),
        ChangeKind.NEW_FAILURE: "Bugs in what is new",
        ChangeKind.UNJUDGED: "Not judged",
        ChangeKind.CHANGED_FAILURE: "Failing in another way",
        ChangeKind.DROPPED: "No longer applicable",
        ChangeKind.FIX: FIXES,
    }[change.change]


def _entry_name(scenario: str, after: Side) -> str:
    """The variants of a catalogue entry show one bug. Those of a sweep, or of the user's, need not."""
    about = after.run.about(scenario)
    return (
        ScenarioName(scenario).family if about.built_in and not (about.group_by or about.role) else scenario
    )


def _kind(change: Change, after: Side, by_id: dict[str, CellResult], by_subject: bool) -> object:
    """What tells the entries of one scenario apart. Its tests, for one, have little in common."""
    about = after.run.about(change.scenario)
    if change.metric or change.question == "checkpoints":
        return change.detail if change.metric else without_incidentals(change.detail or "")
    if about.group_by and by_subject:
        return about.subject(change.params)
    if about.group_by:
        return change.to.id in by_id and ending_of(by_id[change.to.id])
    return change.detail if about.program == Pytest.key else ""


def reached_by(by: Change | Exposure) -> str | None:
    return some_of(by.calls) + (f" at {by.at}" if by.at else "") if by.calls else None


def _still_there(cells: list[CellResult], after: Side) -> Item:
    first, about = max(cells, key=lambda cell: cell.quiet), after.run.about(cells[0].scenario)
    details = findings.in_brief(findings.faults_among(cells, after.run)) if about.group_by else [about.title]
    details = [each for each in details if each != cells[0].scenario]
    pointers = _pointers(workarounds_for(cells, after), about)
    return Item(cells[0].scenario, where(cells, about), details, about.source, first.id, pointers=pointers)


def _exposed(exposure: Exposure, cells: list[CellResult], after: Side) -> Item:
    about, name = after.run.about(exposure.scenario), exposure.scenario
    details = [about.title]
    if about.group_by and cells and (ending := ending_of(cells[0])):
        name = f"{name}: {about.subject(exposure.params)}"
        others = (f"{key}={value}" for key, value in exposure.params.items() if key != about.group_by)
        details = [f"{findings.WORDS[ending]} with {', '.join(others)}"]
    pointers = _pointers(workarounds_for(cells, after), about)
    if not (pointers or about.group_by):  # a sweep's fault may have an entry of its own, with a workaround
        details.append("no workaround is known")
    place, reached = where(cells, about), reached_by(exposure)
    return Item(name, place, details, about.source, exposure.cells[0], reached, pointers=pointers)


def _not_reached(name: str, after: Side) -> Item:
    """`name`: an entry's, or a sweep's and a subject."""
    about = after.run.scenarios.get(name)
    return Item(name, "", [about.title] if about else [], about.source if about else None)


def _caused(
    cause: RootCause,
    changes: list[Change],
    qualification: Qualification,
    after: Side,
    by_id: dict[str, CellResult],
) -> Item:
    """One entry for a cause and all the changes that it explains, of which the worst comes first."""
    about = after.run.about(cause.scenario)
    item = _changed(changes, qualification, after, by_id, cause.next_step) if changes else None
    item = item or Item(cause.scenario, "", [], None, effect=cause.effect)
    details = [
        causes.origin(cause),
        causes.consequences(cause, changes),
        *_diagnosis(_failing(changes, by_id)),
    ]
    evidence, known, led = cause.evidence, [], causes.leading(qualification)
    if cause.known:  # the sentence that names the entry gets its link
        text = next((text for text in reversed(evidence) if cause.known in text), f"Known as {cause.known}.")
        evidence, known = [each for each in evidence if each != text], [Pointer(text, cause.source)]
    return replace(
        item,
        details=[*filter(None, details), *evidence, *_waivers(changes)],
        source=about.source,
        cell=cause.cell or item.cell,
        cause=cause.summary,
        label=causes.label(cause, qualification),
        lead=led.index(cause) if cause in led else None,
        pointers=known + item.pointers,
        next_step=item.next_step or cause.next_step or None,
    )


def _changed(
    changes: list[Change],
    qualification: Qualification,
    after: Side,
    by_id: dict[str, CellResult],
    advice: str | None = None,
) -> Item:
    about = after.run.about(changes[0].scenario)
    if about.group_by:  # the worst speaks for the group
        changes = sorted(
            changes, key=lambda c: (-SEVERITY[c.effect], not (c.to.id in by_id and by_id[c.to.id].quiet))
        )
    first, subjects = changes[0], list(dict.fromkeys(about.subject(change.params) for change in changes))
    effect = worst_of(change.effect for change in changes)
    name, details = first.scenario, [first.detail or about.title]
    if about.group_by and len(subjects) > 1:
        endings = {ending_of(by_id[c.to.id]) if c.to.id in by_id else None for c in changes}
        ending = endings.pop() if len(endings) == 1 and effect == "no-go" else None
        details = [
            (f"{findings.WORDS[ending]} in " if ending else "") + some_of(subjects, _MAX_SUBJECTS_NAMED)
        ]
    elif about.group_by:
        name = f"{first.scenario}: {subjects[0]}"
        details = [f"{first.before_and_now}: {details[0]}"]
    elif first.change is ChangeKind.FIX and first.from_.verdict is not Verdict.REPRODUCED:
        details = [f"was {first.from_.verdict}: {first.detail}"]  # the title names a bug that never showed
    elif first.change is ChangeKind.FIX:
        unsure = any(by_id[c.to.id].intermittent for c in changes if c.to.id in by_id)
        details = [
            about.title,
            *(["intermittent, so a pass does not show that it is gone"] if unsure else []),
        ]
    elif first.from_.verdict is first.to.verdict and first.to.how and first.effect == "no-go":
        details = [f"{first.before_and_now}: {details[0]}"]
    # The job has not met it, so say when it would.
    if first.reached and not (about.group_by or first.change is ChangeKind.FIX):
        details.insert(0, about.title)
    failing = _failing(changes, by_id)
    advice = advice or next((c.diagnosis.advice for c in failing if c.is_surprise and c.diagnosis), None)
    workarounds = workarounds_for(failing, after)
    if not advice and effect != "go" and workarounds and workarounds[0].holds and workarounds[0].change:
        advice, workarounds[0] = workarounds[0].change, workarounds[0]._replace(change=None)
    return Item(
        name,
        where(changes, about) + (", blocks the upgrade" if effect == "no-go" else ""),
        details + _waivers(changes) + _diagnosis(failing),
        about.source,
        (first.from_.id if first.going_back else first.to.id) or first.from_.id,
        reached_by(first),
        some_of(subjects, 1) if about.program == Pytest.key else None,
        effect,
        pointers=_pointers([each for each in workarounds if each.change or each.outcome], about),
        next_step=next_step(first, about, advice, qualification) if _title(first) in BLOCKERS else advice,
    )


def _failing(changes: list[Change], by_id: dict[str, CellResult]) -> list[CellResult]:
    return [by_id[c.to.id] for c in changes if c.to.id in by_id and c.to.verdict.fails]


def _waivers(changes: list[Change]) -> list[str]:
    return [f"waived: {reason}" for reason in dict.fromkeys(c.waiver for c in changes) if reason]


def _diagnosis(failing: list[CellResult]) -> list[str]:
    """Without its advice, which is the entry's next step."""
    return next((diagnoses.in_words(cell)[:1] for cell in failing if cell.is_surprise), [])


def where(cells: Sequence[Change | CellResult | Boundary], about: ScenarioInfo | None = None) -> str:
    sizes = grouped((cell.backend, cell.world_size) for cell in cells)
    text = "; ".join(f"{backend}, world size {listed(sorted({*found}))}" for backend, found in sizes.items())
    named = list(filter(None, dict.fromkeys(" ".join(without_the_writer(c.params).values()) for c in cells)))
    if about and about.group_by and len(named) > 1:
        return f"{text}, {len(named):,} checks"
    if len(named) > _MAX_PARAMS_NAMED:
        return f"{text}, {len(named)} combinations such as {named[0]}"
    return ", ".join([text, *named])


def _pointers(workarounds: list[Workaround], about: ScenarioInfo) -> list[Pointer]:
    """One that no cell tried leads to the entry's report."""
    return [Pointer(each.in_words, None if each.cell else about.source, each.cell) for each in workarounds]
