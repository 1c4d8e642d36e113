"""The cells of the checks that a cell reports. They are not planned: they come to be when it runs."""

from collections.abc import Collection
from dataclasses import replace

from matrix.core.place import Params
from matrix.engine import records
from matrix.judging.attempts import conclude
from matrix.judging.judge import Outcome
from matrix.planning.cells import Cell
from matrix.store.folder import RunFolder
from matrix.store.results import Attempt, CellResult


class CheckCells:
    def __init__(self, folder: RunFolder, suite: Cell) -> None:
        self._folder, self._suite = folder, suite
        self._attempts: dict[Params, tuple[Cell, list[Attempt]]] = {}

    def settled(self, in_doubt: Collection[str]) -> tuple[Params, ...]:
        """Those that a repeat for `in_doubt` can leave out. Passing ones stay: they may set the scene."""
        if not in_doubt or self._suite.id in in_doubt:
            return ()
        stored = (cell for cell in self._folder.state.cells.values() if cell.part_of == self._suite.id)
        failing = (cell for cell in stored if cell.verdict.fails and cell.id not in in_doubt)
        return tuple(Params(cell.params.items() - self._suite.params.items()) for cell in failing)

    def add(self, outcome: Outcome) -> None:
        if outcome.check not in self._attempts:
            cell = replace(self._suite, params=Params(self._suite.params | outcome.check))
            stored = self._folder.state.cells.get(cell.id)
            self._attempts[outcome.check] = (
                cell,
                [*stored.attempts] if stored and stored.part_of == self._suite.id else [],
            )
        cell, attempts = self._attempts[outcome.check]
        attempts.append(records.with_logs(self._folder, outcome, cell.id, len(attempts) + 1))

    def results(self, suite: CellResult) -> list[CellResult]:
        """Of those that have had new attempts."""
        shared = {
            "torch_version": suite.torch_version,
            "build": suite.build,
            "notes": suite.notes,
            "note_codes": suite.note_codes,
        }
        keys = {**shared, "part_of": suite.id, "checked": True, "is_a_check": True}
        return [
            conclude(
                records.blank_result(cell, suite.nodes).model_copy(update=keys), attempts, cell.options.strict
            )
            for cell, attempts in self._attempts.values()
        ]
