"""What the blockers of a no-go show, as far as that suggests a cure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from matrix.diagnosis.joblog.own_code import is_torchs
from matrix.diagnosis.origin import Origin, origin_of
from matrix.store.ahead import Break
from matrix.store.decisions import Qualification, RootCause
from matrix.store.results import Cause, CellResult, Run
from matrix.upgrade.blame.outcome import Blocker, blockers, fails_as

_INSTALLED = re.compile(r"(.*-packages)/((\w+).*)")
# For each library that serves GPUs: the names of its wheels, and what a fault of its own says.
_GPU_LIBRARIES = {
    r"nvidia-nccl-cu\d+": r"(?i)nccl",
    r"nvidia-cudnn-cu\d+": r"(?i)cudnn",
    r"triton": r"(?i)triton|InductorError",
}


@dataclass(frozen=True)
class LibraryFile:
    """One in which an error arose, or through which it passed."""

    job: str
    folder: str  # into which its package is installed
    path: str  # from there
    module: str


@dataclass(frozen=True)
class Symptoms:
    blockers: list[Blocker]
    causes: list[RootCause]
    on_gpus: frozenset[str]  # the backends that use them
    ahead: list[Break] = field(default_factory=list)

    @classmethod
    def of(cls, qualification: Qualification, run: Run) -> "Symptoms":
        causes = [each for each in qualification.causes if each.effect == "no-go"]
        on_gpus = frozenset(name for name, backend in run.backends.items() if backend.device == "cuda")
        return cls(blockers(qualification, run), causes, on_gpus, qualification.ahead)

    def has_all_of(self, other: "Symptoms") -> bool:
        return all(any(fails_as(own, each) for own in self.blockers) for each in other.blockers)

    def is_like(self, other: "Symptoms") -> bool:
        return self.has_all_of(other) and other.has_all_of(self)

    @cached_property
    def text(self) -> str:
        """Errors with their stacks, the calls that were blamed, and the catalogue's entries."""
        named = (text for cause in self.causes for text in (cause.known, cause.call))
        return "\n".join(filter(None, [*named, *(_text_of(cell) for _, cell in self.blockers)]))

    @property
    def library_files(self) -> list[LibraryFile]:
        """Those between the user's line and the error, the innermost first."""
        return [
            LibraryFile(cell.scenario, *found.groups())
            for _, cell in self.blockers
            for _, origin in _errors_of(cell)
            for frame in reversed(origin.beyond)
            if not is_torchs(frame) and (found := _INSTALLED.fullmatch(frame.file))
        ]

    @property
    def packages_with_breaks(self) -> list[tuple[str, str]]:
        """Each with its job. They block only under --strict."""
        blocking = (
            (change.metric, change.scenario) for change, _ in self.blockers if change.question == "ahead"
        )
        return [
            (b.package, job) for name, job in blocking for b in self.ahead if b.package and b.name == name
        ]

    @property
    def cells_on_gpus(self) -> list[CellResult]:
        return [cell for _, cell in self.blockers if cell.backend in self.on_gpus and cell.verdict.ran]

    def gpu_libraries(self) -> dict[str, str]:
        """Name each that a failure on a GPU speaks of, with a scenario that has it."""
        return {
            name: cell.scenario
            for cell in self.cells_on_gpus
            for wheels, symptom in _GPU_LIBRARIES.items()
            if re.search(symptom, _text_of(cell))
            for name in (cell.build.packages if cell.build else ())
            if re.fullmatch(wheels, name)
        }


def _errors_of(cell: CellResult) -> Iterator[tuple[Cause, Origin]]:
    """Yield what ended the cell, or else the errors that it survived."""
    halves = [half for each in cell.attempts for half in (each, each.writing) if half]
    fatal = next(((each.cause, each) for each in halves if each.cause), None)
    if fatal:
        yield fatal[0], origin_of(*fatal)
        return
    for each in dict.fromkeys(each for half in halves if half.work for each in half.work.mishaps):
        cause = Cause(
            rank=0, kind="exception", exception=each.exception, message=each.message, traceback=each.traceback
        )
        yield cause, origin_of(cause)


def _text_of(cell: CellResult) -> str:
    texts = [cell.scenario]
    for cause, origin in _errors_of(cell):
        texts += [f"hang on {cell.backend}"] if cause.kind in ("hang", "timeout") else []
        texts += [*(f"{e.name}: {e.message}" for e in origin.errors), *(each.file for each in origin.stack)]
    return "\n".join(texts)
