"""Ask a script which checks it has on this torch. They then run as ordinary cells."""

from matrix.core.place import Params
from matrix.core.verdicts import Verdict
from matrix.engine import records
from matrix.engine.cell_run import CellRun
from matrix.planning.listing import cells_listed_by, chosen_among
from matrix.planning.steps import steps_of
from matrix.store.results import Attempt


class ListingRun(CellRun):
    async def _attempt(self, fresh: bool, left_out: tuple[Params, ...] = ()) -> Attempt:
        folder, lister = self._context.folder, self._cell
        (own, *_), announced = await self._steps.start(steps_of(lister, fresh)[-1])
        if own.attempt.verdict is Verdict.PASSED:
            # Before the lister's own result, which must never stand without them.
            cells = cells_listed_by(lister, chosen_among(announced, lister))
            folder.plan(records.blank_result(cell) for cell in cells if cell.id not in folder.state.cells)
        return self._keep(records.with_logs(folder, own, lister.id, len(self._attempts) + 1), None)
