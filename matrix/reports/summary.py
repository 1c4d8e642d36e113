"""The parts of a decision that someone can sign, in their order, and how much of each fits one screen."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from matrix.core.place import ScenarioName
from matrix.core.text import counted, listed, some_of
from matrix.core.verdicts import Verdict
from matrix.environments.torch_family import is_a_cuda_library
from matrix.reports import (
    ahead,
    blame,
    causes,
    checkpoint_grid,
    entries,
    new_warnings,
    numbers,
    remedies,
    targets,
)
from matrix.reports.entries import BLOCKERS, EXPOSURE, HARMLESS, NOT_REACHED, URGENT, WAIVED, Sections
from matrix.reports.item import Item
from matrix.reports.listing import Listing
from matrix.reports.target import changes_by_checkpoint
from matrix.store.decisions import PackageChange, Qualification
from matrix.upgrade.sides import Side

_ROWS_MEASURED, _MOST_BLOCKERS = 2, 30
_CUDA_WHEELS_NAMED = 4


class Length(Enum):
    FULL = "each entry with its details"
    BRIEF = "each entry with its cause and its next step"
    LINE = "a line for each entry"
    NAMES = "the names of the first few"


@dataclass(frozen=True)
class Summary:
    headline: str
    why: list[str]  # paragraphs
    ways_forward: list[Listing]  # they are never shortened
    what_ran: list[str]
    lookouts: list[Listing]  # what has not struck yet
    sections: Sections
    measured: dict[str, list[str]]
    grids: checkpoint_grid.Grids
    builds: list[str]
    lengths: dict[str, Length] = field(default_factory=dict)  # of the sections that are not in full
    is_shortened: bool = False
    most_blockers: int | None = None  # under one heading. The rest are only named

    @property
    def blockers(self) -> Sections:
        """They come before the user's own numbers, and the rest after."""
        return {title: items for title, items in self.sections.items() if title in BLOCKERS}

    @property
    def rest(self) -> Sections:
        return {title: items for title, items in self.sections.items() if title not in BLOCKERS}

    def split(self, title: str) -> tuple[list[Item], list[Item]]:
        """The entries to show, and those only to name."""
        items = self.sections[title]
        count = self.most_blockers if title in BLOCKERS and self.most_blockers else len(items)
        return items[:count], items[count:]

    def length_of(self, title: str) -> Length:
        return self.lengths.get(title, Length.FULL)


def headline(qualification: Qualification) -> str:
    backends = qualification.scope.partition(";")[0]
    decided = f"torch {qualification.from_} to {qualification.to}: {qualification.decision} ({backends})"
    return ", with ".join(filter(None, [decided, ahead.count_of(qualification.ahead)]))


def scope_lines(qualification: Qualification) -> list[str]:
    """What every form of the report says under the decision."""
    return [
        f"Scope: {qualification.scope}.",
        f"Not covered: {'; '.join(qualification.not_covered)}.",
        *_packages(qualification),
        *(f"Warning: {warning}." for warning in qualification.warnings),
    ]


def summary_of(qualification: Qualification, after: Side) -> Summary:
    sections, packages = entries.sections(qualification, after), _packages(qualification)
    changes = counted(len(qualification.changes), "change") if qualification.changes else "no change"
    return Summary(
        headline=headline(qualification),
        why=[*_causes(qualification), *filter(None, [" ".join(_reasons(qualification, after, sections))])],
        ways_forward=list(filter(None, [targets.listing(qualification), remedies.listing(qualification)])),
        lookouts=list(filter(None, [ahead.listing(qualification), new_warnings.listing(qualification)])),
        what_ran=[
            f"Compared {counted(qualification.compared, 'pair')} of cells: {changes}.",
            *(line for line in scope_lines(qualification) if line not in packages),
        ],
        sections=sections,
        measured=numbers.of_a_qualification(qualification),
        grids=_grids(qualification, after, with_the_sweeps=True),
        builds=[f"{line}." for line in qualification.builds] + packages,
    )


def ever_shorter(qualification: Qualification, after: Side) -> Iterator[Summary]:
    """What matters least to the decision gives way first."""
    summary = summary_of(qualification, after)

    def cut(length: Length, titles: list[str]) -> Summary:
        return replace(summary, lengths=summary.lengths | dict.fromkeys(titles, length))

    def with_lookouts(rows: int) -> Summary:
        return replace(summary, lookouts=[each.cut_to(rows) for each in summary.lookouts])

    yield (summary := cut(Length.NAMES, [NOT_REACHED]))
    summary = replace(summary, is_shortened=True)
    yield (summary := with_lookouts(5))
    own = numbers.of_a_qualification(qualification, with_the_catalogue=False)
    yield (summary := replace(summary, measured=own))
    yield (summary := cut(Length.NAMES, [title for title in summary.sections if title not in URGENT]))
    yield (summary := replace(summary, grids=_grids(qualification, after, with_the_sweeps=False)))
    yield (summary := replace(summary, sections=entries.sections(qualification, after, by_subject=False)))
    yield (summary := cut(Length.BRIEF if qualification.decision == "go" else Length.LINE, [HARMLESS]))
    yield (summary := cut(Length.LINE, [EXPOSURE, WAIVED]))
    yield (summary := with_lookouts(2))
    yield (summary := replace(summary, measured=dict(list(summary.measured.items())[:_ROWS_MEASURED])))
    # The blockers say as much as a grid.
    yield (summary := replace(summary, grids=checkpoint_grid.Grids([], [], set())))
    yield (summary := with_lookouts(0))
    if causes.deciding(qualification):  # the evidence for a cause is worth more than all that does not block
        yield (bare := replace(cut(Length.NAMES, [HARMLESS, EXPOSURE, WAIVED]), measured={}))
        yield replace(bare, builds=[])
    yield (summary := cut(Length.BRIEF, BLOCKERS))
    yield (summary := cut(Length.NAMES, [HARMLESS, EXPOSURE, WAIVED]))
    yield (summary := replace(summary, measured={}))
    # A blocker is told whole or only named, since half of a cause or of a next step is no use.
    for most in range(_MOST_BLOCKERS, 0, -1):
        yield replace(summary, most_blockers=most)


def _packages(qualification: Qualification) -> list[str]:
    def in_words(each: PackageChange) -> str:
        return f"{each.name} {each.from_ or 'absent'} to {each.to or 'absent'}"

    lines = []
    if differing := [in_words(each) for each in qualification.packages if each.installed]:
        lines.append(f"Packages that differ too, from the old side to the target: {', '.join(differing)}.")
    if unused := [each for each in qualification.packages if not each.installed]:
        unused.sort(key=lambda each: (is_a_cuda_library(each.name), "nccl" not in each.name))
        named = some_of(list(map(in_words, unused)), _CUDA_WHEELS_NAMED)
        lines.append(f"CUDA wheels that move too, and were not installed: {named}.")
    if qualification.target_locks:
        lines.append(
            f"To adopt the target, take the files in the run's {listed(qualification.target_locks)}."
        )
    return lines


def _causes(qualification: Qualification) -> Iterator[str]:
    """Yield the summaries of the first causes. Where several jobs ran, each says whose it is."""
    led = causes.leading(qualification)
    jobs = {cause.scenario for cause in qualification.causes} | {t.scenario for t in qualification.training}
    is_one_of_several = len({ScenarioName(name).family for name in jobs}) > 1
    for cause in led:
        parts = [causes.label(cause, qualification), f"in {cause.scenario}" if is_one_of_several else None]
        start = ", ".join(filter(None, parts))
        yield f"{start[0].upper()}{start[1:]}: {cause.summary}" if start else cause.summary
    if more := len(causes.deciding(qualification)) - len(led):
        yield f"{counted(more, 'more cause')} {'follow' if more > 1 else 'follows'} below."


def _reasons(qualification: Qualification, after: Side, sections: Sections) -> Iterator[str]:
    """Yield what the causes leave unsaid."""
    decision, reach = qualification.decision, qualification.reach
    deciding = [change for change in qualification.changes if change.effect == decision]
    unexplained = dict.fromkeys(change.scenario for change in deciding if change.cause is None)
    own_first = sorted(unexplained, key=lambda name: after.run.about(name).built_in)
    names = some_of(list(dict.fromkeys(ScenarioName(name).family for name in own_first)))
    also = "also " if causes.deciding(qualification) else ""
    jobs = reach.jobs if reach else []
    verdicts = {cell.verdict for cell in after.cells.values() if cell.scenario in jobs and cell.verdict.ran}
    is_unchanged = verdicts == {Verdict.PASSED} and all(
        change.effect == "go" or after.run.about(change.scenario).built_in for change in qualification.changes
    )
    passes, calls = ("job passes", "it calls") if len(jobs) == 1 else ("jobs pass", "they call")
    if decision == "no-go":
        if is_unchanged and all(change.reached for change in deciding):
            yield f"Your {passes}, but {calls} code that is worse on the target: {names}."
        elif names:
            yield f"The target is {also}worse in {names}."
        yield from blame.in_words(qualification)
    elif decision == "incomplete":
        if names or not also:
            yield f"There is {also}too little evidence on {names}." if names else "Nothing ran on both sides."
    else:
        scope = "in your jobs, or in what they reach" if reach else "in what ran on both sides"
        yield f"Nothing got worse {scope}{', apart from what is waived' if WAIVED in sections else ''}."
        if is_unchanged:
            yield f"Your {passes} on the target."
    if reach:
        reached, caller = (
            len(qualification.exposure),
            "your job calls" if len(jobs) == 1 else "your jobs call",
        )
        yield (
            f"Of the {counted(reached + len(reach.not_reached), 'known fault')} in the target, "
            f"{reached or 'none'} {'are' if reached > 1 else 'is'} in code that {caller}."
        )


def _grids(qualification: Qualification, after: Side, with_the_sweeps: bool) -> checkpoint_grid.Grids:
    run, names = after.run, (qualification.from_, qualification.to)
    sides = [label for label in run.labels if Side(run, label).name in names]
    shown = {name for name, about in run.scenarios.items() if with_the_sweeps or not about.built_in}
    chosen = run.only(cell for cell in run.cells if cell.scenario in shown)
    return checkpoint_grid.grids_of(chosen, changes_by_checkpoint(qualification), sides)
