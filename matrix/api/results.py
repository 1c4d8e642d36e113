"""A run folder as the Python API returns it."""

from pathlib import Path

from pydantic import Field

from matrix.api.keywords import StrPath
from matrix.core.text import counted
from matrix.reports import table, terminal
from matrix.reports.summary import headline
from matrix.reports.target import answer_about, target_side
from matrix.store import decisions, results
from matrix.store.decisions import load_with_qualification


class Qualification(decisions.Qualification):
    """The contents of qualification.json. As text, it is what `matrix qualify` prints."""

    folder: Path = Field(exclude=True)

    def __str__(self) -> str:
        run, _ = load_with_qualification(self.folder)
        return terminal.render(self, target_side(run, self))

    def __repr__(self) -> str:
        return f"<{headline(self)}, in {self.folder}>"


class Run(results.Run):
    """The contents of results.json. As text, it is what `matrix run` prints."""

    folder: Path = Field(exclude=True)
    qualification: Qualification | None = Field(exclude=True)

    def __str__(self) -> str:
        return table.render(self, False, self.qualification)

    def __repr__(self) -> str:
        return f"<a run of {counted(len(self.cells), 'cell')}, in {self.folder}>"


def load(folder: StrPath, to: StrPath | None = None) -> Run:
    """Read a run folder, finished or not. Of several targets, `to` picks the one whose answer it gets."""
    path = Path(folder).expanduser().absolute()
    (run, decided), path = load_with_qualification(path), path.parent if path.is_file() else path
    if to is not None:
        decided = answer_about(str(to), run, decided, path)
    qualification = decided and Qualification.model_construct(**dict(decided), folder=path)
    return Run.model_construct(**dict(run), folder=path, qualification=qualification)
