"""The contents of qualification.json and bisect.json."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, model_validator

from matrix.core.errors import ExitCode, InputError
from matrix.core.place import Params, Place, ScenarioName
from matrix.core.text import bytes_in_words, counted, seconds_in_words
from matrix.core.verdicts import Decision, Verdict
from matrix.store import migrations
from matrix.store.ahead import Break
from matrix.store.folder import QUALIFICATION, RESULTS, load_run
from matrix.store.journal import JOURNAL, check_format
from matrix.store.new_warnings import NewWarning
from matrix.store.remedies import Remedy, RemedySearch
from matrix.store.results import FORMAT, Record, Run
from matrix.store.targets import Target

SEVERITY = {"go": 0, "incomplete": 1, "no-go": 2}
EXIT_CODES = {"go": ExitCode.OK, "no-go": ExitCode.SURPRISE, "incomplete": ExitCode.INCOMPLETE}
BlameOutcome = Literal["go", "no-go", "other-no-go", "incomplete"]
TORCH, PYTHON, CODE = "torch", "python", "code"  # the moves that are no package
Agreement = Literal["identical", "rounding", "random", "noise", "differs"]
CauseKind = Literal["rounding", "random", "behaviour", "unknown"]
TrainingPhase = Literal["init", "data", "forward", "backward", "optimizer"]
Quantity = Literal["seconds", "cpu_seconds", "work_seconds", "step_seconds", "peak_memory", "peak_gpu_memory"]
_QUANTITIES: dict[Quantity, str] = {
    "seconds": "wall time",
    "cpu_seconds": "CPU time",
    "work_seconds": "time after start-up",
    "step_seconds": "time a step",
    "peak_memory": "peak memory",
    "peak_gpu_memory": "peak GPU memory",
}


def worst_of(effects: Iterable[Decision]) -> Decision:
    return max(effects, key=SEVERITY.__getitem__, default="go")


class ChangeKind(str, Enum):
    REGRESSION = "regression"
    NEW_FAILURE = "new-failure"
    CHANGED_FAILURE = "changed-failure"
    FIX = "fix"
    DROPPED = "dropped"
    UNJUDGED = "unjudged"
    NO_ROLLBACK = "no-rollback"


class _WithFrom(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class ComparedCell(Record):
    id: str | None = Field(description="Null: that run has no such cell")
    verdict: Verdict
    how: str | None = Field(default=None, description="How it failed, such as `a crash`")


class Change(_WithFrom):
    scenario: str
    params: dict[str, str] = {}
    backend: str
    world_size: int
    question: str = Field(description="That it answers, such as verdicts, checkpoints, work or metrics")
    change: ChangeKind
    from_: ComparedCell = Field(validation_alias="from", serialization_alias="from")
    to: ComparedCell
    waived: bool = False
    waiver: str | None = Field(default=None, description="The waiver's reason")
    effect: Decision = Field(default="go", description="What this change alone makes of the decision")
    detail: str | None = None
    metric: str | None = Field(
        default=None, description="For a number: its name, seconds, peak_memory, job.work or job.errors"
    )
    step: int | None = Field(default=None, description="The first at which that metric differs")
    going_back: bool = Field(
        default=False, description="It is about the old side reading the target's checkpoint"
    )
    reached: bool | None = Field(default=None, description="By a job. Null: that was not asked, or not known")
    calls: list[str] = Field(default=[], description="Those by which a job reaches it")
    at: str | None = Field(default=None, description="The job's file and line")
    particular_to_gloo: str | None = Field(
        default=None, description="On the stand-in: the catalogue's fault of gloo that may explain it"
    )
    cause: int | None = Field(default=None, description="Its place in `causes`, counted from 0")

    _upgraded = model_validator(mode="before")(migrations.with_its_question)

    @property
    def before_and_now(self) -> str:
        """Where the verdict is the same, the manner of failing is what changed."""
        was, now = self.from_, self.to
        if was.verdict is not now.verdict or not (was.how and now.how):
            return f"{was.verdict} before, {now.verdict} now"
        if was.how != now.how:
            return f"{was.how} before, {now.how} now"
        is_alike = self.change is not ChangeKind.CHANGED_FAILURE
        return f"{was.how} on both sides" if is_alike else f"{was.how} on both sides, but not the same"

    @property
    def place(self) -> Place:
        """Without a torch, since it has two."""
        return Place(ScenarioName(self.scenario), Params(self.params), "", self.backend, self.world_size)


class _Measured(_WithFrom):
    scenario: str
    params: dict[str, str] = {}
    backend: str
    world_size: int
    stage: Literal["write", "read"] | None = Field(default=None, description="Of a checkpoint")
    effect: Decision = Field(default="go", description="Before any waiver, and whether or not it gates")


class Line(Record):
    """The first rank's series in one attempt, thinned for drawing."""

    steps: list[int]
    values: list[float | None] = Field(description="Null: NaN or infinite")
    are_steps: bool = Field(description="False: the job's steps repeat, so these only count its values")


class SeriesComparison(_Measured):
    metric: str
    context: str | None = None
    form: str | None = Field(default=None, description="Of its lines, where the job prints it in several")
    summary: str
    step: int | None = None
    position: int | None = Field(default=None, description="Of that step among the values, from 1")
    from_: list[Line] = Field(validation_alias="from", serialization_alias="from")
    to: list[Line]
    gap: Line | None = Field(default=None, description="The target's first attempt minus the old side's")
    going_back: bool = Field(default=False, description="The summary sets the old side against the target")

    @property
    def name(self) -> str:
        return f"{self.metric} in {self.form}" if self.form else self.metric

    @property
    def label(self) -> str:
        return f"{self.name}, {self.context}" if self.context else self.name


class StepCounts(_WithFrom):
    from_: int = Field(validation_alias="from", serialization_alias="from")
    to: int


class TrainingComparison(_Measured):
    steps: StepCounts
    agreement: Agreement
    summary: str
    context: str | None = None
    patches: list[str] = Field(default=[], description="Those that were needed to compare the sides")


class RootCause(Record):
    """Why a job's numbers differ, or why it fails."""

    scenario: str
    kind: CauseKind
    phase: TrainingPhase | None = Field(default=None, description="Null: it is an error, or was not found")
    step: int | None = None
    rank: int | None = Field(default=None, description="The first on which it began")
    module: str | None = Field(default=None, description="A module's or a parameter's name in the model")
    call: str | None = Field(default=None, description="The torch call or class")
    at: str | None = Field(default=None, description="The job's own file and line")
    summary: str = Field(description="One or two sentences, fit to lead the answer")
    known: str | None = Field(default=None, description="The catalogue's entry that explains it")
    source: str | None = Field(default=None, description="The link to that entry's report")
    evidence: list[str] = Field(default=[], description="Further sentences on how it was found")
    next_step: str = ""
    right_side: Literal["from", "to"] | None = Field(
        default=None, description="The one without a known bug, or the one nearer to float64"
    )
    ratio: float | None = Field(default=None, description="Where the target's values are a multiple")
    eager_differs: bool | None = Field(default=None, description="Null: that was not tried")
    effect: Decision = Field(default="go", description="The worst of the changes that it explains")
    stage: Literal["write", "read"] | None = Field(default=None, description="Of a checkpoint")
    cell: str | None = Field(default=None, description="The id of one that shows it")


class Cost(_Measured):
    quantity: Quantity
    from_: float = Field(validation_alias="from", serialization_alias="from", description="Seconds or bytes")
    to: float
    ratio: float | None = Field(default=None, description="Null: it has no limit, and may be noise")
    changed: bool = Field(default=False, description="The change is large and sure")
    watched: bool = Field(
        default=False, description="It is of the watched steps. A GPU's peak includes start-up"
    )
    limit: float | None = Field(default=None, description="Null: it is only shown. 0.1 is 10%")
    interval: tuple[float, float] | None = Field(default=None, description="Of the ratio, at 95%")
    rounds: int | None = None
    alternated: bool = False
    leak: bool | None = Field(default=None, description="Null: it was not looked for, or could not be")
    memory: tuple[list[int], list[int]] | None = Field(default=None, description="Each side's, along the way")

    @property
    def is_memory(self) -> bool:
        return self.quantity.endswith("memory")

    @property
    def label(self) -> str:
        stages = {None: "", "write": " while writing", "read": " when resumed"}
        return _QUANTITIES[self.quantity] + stages[self.stage]

    def amount(self, value: float) -> str:
        return bytes_in_words(value) if self.is_memory else seconds_in_words(value)

    @property
    def has_start_up(self) -> bool:
        return self.limit is None and not self.watched

    @property
    def sure_ratio(self) -> float | None:
        """The ratio, unless it may be noise."""
        is_sure = self.changed or (self.interval and (self.interval[0] >= 1.005 or self.interval[1] <= 0.995))
        return self.ratio if is_sure else None

    def in_words(self, old: str, target: str) -> str:
        text = f"{self.label} {self.amount(self.from_)} on {old} and {self.amount(self.to)} on {target}"
        if self.limit is None and not self.changed:
            return text
        rounds, notes = counted(self.rounds or 0, "round"), []
        if self.interval:
            notes.append(f"95% interval {self.interval[0]:.2f} to {self.interval[1]:.2f} over {rounds}")
        if self.limit is not None:
            notes += [*([] if notes else [rounds]), f"limit {1 + self.limit:.3g}x"]
        change = f"{self.sure_ratio:.2f}x" if self.sure_ratio else "no sure change"
        return f"{text}: {change} ({'; '.join(notes)})" if notes else f"{text}: {change}"


class PackageChange(_WithFrom):
    name: str
    from_: str | None = Field(validation_alias="from", serialization_alias="from")
    to: str | None = Field(description="Null, here or in `from`: that side lacks it")
    installed: bool = Field(
        default=True, exclude_if=bool, description="False: a CUDA wheel, of which a CPU build has no need"
    )


class Move(_WithFrom):
    """One thing that differs from the old side."""

    name: str = Field(description="A package's, or `torch` with all that must follow it, `python` or `code`")
    from_: str | None = Field(validation_alias="from", serialization_alias="from")
    to: str | None = Field(description="Null, here or in `from`: that side lacks it")


class BlameRun(Record):
    """The old side with some of the moves."""

    asked: list[str] = Field(description="The names of the moves that it was to have")
    moved: list[str] = Field(default=[], description="Those that it had, since one may bring others along")
    also: list[Move] = Field(default=[], description="Whatever else differed from the old side")
    outcome: BlameOutcome = Field(description="no-go: as the target is. other-no-go: in another way")
    detail: str | None = Field(default=None, description="Why it is incomplete")
    folder: str = Field(description="Relative to the run's")


class Blame(Record):
    """Which of the moves make a job no-go."""

    scenario: str
    blamed: list[str] = Field(description="The names of the fewest moves with which a run was no-go")
    finding: Literal["alone", "together", "not-separated"] = Field(
        description="together: without any one of them it is go"
    )
    along: list[Move] = Field(description="What else differed from the old side in that run")
    cleared: list[str] = Field(description="Other moves that were go, all in one run")
    rest_is_no_go: bool = Field(description="A run without any of the blamed was no-go too")
    cut_short: Literal["limit", "stopped", "failed"] | None = Field(description="Null: the search ended")
    moves: list[Move]
    runs: list[BlameRun] = Field(description="The first is the target itself")


class Exposure(Record):
    """A fault of the target that a job reaches."""

    scenario: str
    params: dict[str, str] = {}
    calls: list[str] = Field(description="What the job has in common with it")
    at: str | None = Field(description="The job's file and line. Null: none of its own led to that call")
    job: str
    cells: list[str] = Field(description="The ids of those that show it, the plainest first")


class ReachSummary(Record):
    jobs: list[str]
    not_reached: list[str] = Field(description="The other known faults of the target")


class Qualification(_WithFrom):
    format: int = FORMAT
    decision: Decision
    scope: str
    from_: str = Field(validation_alias="from", serialization_alias="from")
    to: str
    compared: int = Field(description="Pairs of cells that ran on both sides")
    not_covered: list[str] = []
    warnings: list[str] = []
    changes: list[Change]
    causes: list[RootCause] = Field(default=[], description="Those that block come first")
    only_on_target: list[str] = Field(default=[], description="Ids of checks that the old side does not list")
    packages: list[PackageChange] = Field(default=[], description="Those beside torch that differ")
    blame: list[Blame] = Field(default=[], description="For each no-go job, unless only torch moved")
    targets: list[Target] = Field(default=[], description="Where there are several, the oldest first")
    remedies: list[Remedy] = Field(default=[], description="With --remedy. The smallest cure comes first")
    remedy_search: RemedySearch | None = Field(default=None, description="Null: there was none")
    ahead: list[Break] = Field(default=[], description="What the scan found, the project's own first")
    new_warnings: list[NewWarning] = Field(default=[], description="Those that only the target gives")
    target_locks: list[str] = Field(default=[], description="Folders in the run's, for the project to adopt")
    builds: list[str] = []
    exposure: list[Exposure] = []
    reach: ReachSummary | None = Field(default=None, description="Null: the whole catalogue gates")
    training: list[TrainingComparison] = []
    series: list[SeriesComparison] = []
    costs: list[Cost] = []


class Boundary(_WithFrom):
    backend: str
    world_size: int
    params: dict[str, str] = {}
    before: str
    after: str
    from_: Verdict = Field(validation_alias="from", serialization_alias="from")
    to: Verdict
    skipped: list[str] = Field(default=[], description="Releases between the two that could not be judged")
    detail: str | None = Field(default=None, description="How a metric differs, if that is the change")
    error: str | None = Field(
        default=None, description="The one that was followed, on the release that fails"
    )
    at: str | None = Field(default=None, description="The script's own file and line in that error")


class Bisection(Record):
    format: int = FORMAT
    scenario: str
    boundaries: list[Boundary]
    tried: list[str]
    not_tried: list[str]
    answered: bool = Field(description="False: fewer than two releases could be judged")
    not_judged: list[str] = Field(default=[], description="Why a metric could not be compared")


def load_qualification(run_path: Path) -> Qualification | None:
    path = (run_path.parent if run_path.is_file() else run_path) / QUALIFICATION
    if not path.is_file():
        return None
    try:
        found = Qualification.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{path}: not a readable qualification") from None
    check_format(found.format, path)
    return found


def load_with_qualification(path: Path) -> tuple[Run, Qualification | None]:
    """The folder that `compare` writes has only its answer, so its run has no cells."""
    qualification = load_qualification(path)
    only_compared = (
        qualification and path.is_dir() and not any((path / n).exists() for n in (RESULTS, JOURNAL))
    )
    return Run(cells=[]) if only_compared else load_run(path), qualification
