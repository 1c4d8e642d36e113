"""A cluster and a run folder, held open while a command runs cells."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from typing import Any

from matrix.cluster.nodes import Nodes
from matrix.core.errors import InfraError
from matrix.core.grouping import grouped
from matrix.core.stopping import interrupt_on_signals, on_stop_signal, signals_ignored
from matrix.core.text import counted, listed
from matrix.core.verdicts import Verdict
from matrix.engine import records
from matrix.engine.cell_run import CellRun
from matrix.engine.checkpoints import Checkpoints
from matrix.engine.context import RunContext
from matrix.engine.dispatcher import Dispatcher
from matrix.engine.environments import NodeEnvironments
from matrix.engine.gpu_preflight import GpuPreflight
from matrix.engine.listing_run import ListingRun
from matrix.engine.node_setup import NodeSetup
from matrix.engine.progress import Tracker
from matrix.engine.scheduler import Scheduler
from matrix.engine.shared_groups import Batch, Wanted
from matrix.engine.trial_run import with_trials
from matrix.environments.cards import Card, model_in
from matrix.environments.request import TorchRequest
from matrix.planning.capacity import shortfall
from matrix.planning.cells import Cell
from matrix.planning.forecast import forecast
from matrix.planning.listing import cells_listed_by
from matrix.planning.software import Software
from matrix.planning.steps import sharing_key
from matrix.scanning.order import Code, Result
from matrix.spec.options import Options
from matrix.store.folder import RunFolder, make_folder
from matrix.store.results import CellResult
from matrix.upgrade.evidence import Manner, Request

# Given the model of GPU to keep to, and whether to keep to one kind in any case.
Connect = Callable[[str | None, bool], contextlib.AbstractContextManager[Nodes]]
_DEFAULT_WAIT_FOR_MIN_NODES = 300.0
_GPU_KIND = "gpu-kind"
_ANNOUNCEMENTS = {
    Manner.OWN_GROUP: "confirming {}, each in a group of its own",
    Manner.FRESH: "confirming {} with fresh interpreters",
    Manner.TRIAL: "explaining a difference in the training, with trials of {}",
    Manner.IN_TURNS: "measuring {}: the sides take turns",
    Manner.ANY: "repeating {}, to tell a change from noise",
    Manner.TRACE: "looking for the cause (Ctrl-C keeps the answer), with further runs of {}",
}


class Runner:
    """It connects only when a cell needs it."""

    _context: RunContext

    def __init__(
        self, options: Options, connect: Connect, folder: RunFolder, progress: Tracker, compares: bool
    ) -> None:
        """`compares`: its torches are set against each other, so all must meet the same kind of card."""
        self._options, self._open_cluster, self.folder, self._progress = options, connect, folder, progress
        self._compares = compares
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(_ignore_abandoned_work)
        self._connection = contextlib.ExitStack()
        self._connected = False
        self._planned: dict[str, Cell] = {}
        self._begun: set[Cell] = set()

    def run(self, cells: list[Cell]) -> list[Cell]:
        """Run those that the folder has no standing result for, and what they list. Returns all of these."""
        self._run_what_is_left(cells)
        self._run_what_is_left(checks := self._listed_by(cells))
        return [*cells, *checks]

    def list_checks(self, listers: list[Cell]) -> list[Cell]:
        self._run_what_is_left(listers)
        return self._listed_by(listers)

    def _listed_by(self, cells: list[Cell]) -> list[Cell]:
        listers = {c.id: c for c in cells if c.lists_checks and self.result(c).verdict is Verdict.PASSED}
        checks: dict[str, list[dict[str, str]]] = {key: [] for key in listers}
        for stored in self.folder.state.cells.values() if listers else ():
            if stored.part_of in checks:
                checks[stored.part_of].append(stored.params)
        return [cell for key, lister in listers.items() for cell in cells_listed_by(lister, checks[key])]

    def _run_what_is_left(self, cells: list[Cell]) -> None:
        if not (cells := [cell for cell in cells if cell not in self._begun]):
            return
        self._begun.update(cells)
        stored = self.folder.state.cells
        ids = {cell: cell.id for cell in cells}
        self._planned |= {key: cell for cell, key in ids.items()}
        self.folder.plan(records.blank_result(c) for c in cells if not _stands(stored.get(ids[c]), c))
        pending = [cell for cell in cells if stored[ids[cell]].pending]
        if kept := sum(bool(stored[ids[cell]].attempts) for cell in cells):
            self._progress.report(f"keeping {kept} finished cells; {len(pending)} left")
        if pending:
            self._connect()
            runnable = self._set_aside_what_cannot_run(pending)
            self._bring_up([Wanted(cell, cell.options.repeat, False) for cell in runnable])

    def add_attempts(self, requests: Sequence[Request]) -> None:
        """Serve requests that are all of one manner. A test gets its attempts through its suite's cell."""
        manner, stored, wanted = requests[0].manner, self.folder.state.cells, dict[Cell, Wanted]()
        for request in requests:
            suite = stored[request.cell].part_of if request.cell in stored else None
            if cell := self._planned.get(request.cell) or self._planned.get(suite or ""):
                earlier = wanted.get(cell, Wanted(cell, 0, False))
                attempts = max(earlier.attempts, len(self.result(cell).attempts) + request.attempts)
                wanted[cell] = Wanted(
                    cell, attempts, manner is Manner.FRESH, earlier.in_doubt | {request.cell}
                )
        if not wanted:
            return
        kinds = listed(dict.fromkeys(each.trial.kind for each in requests if each.trial))
        cells = counted(len({each.cell for each in requests}), "cell")
        self.say(_ANNOUNCEMENTS[manner].format(f"{cells}: {kinds}" if kinds else cells))
        self._connect()
        if manner is Manner.OWN_GROUP:
            self._work_through(list(wanted), lambda run, _: run.confirm_alone())
        elif manner in (Manner.TRIAL, Manner.TRACE):
            self._run_trials([each for each in requests if {each.cell, each.control} <= self._planned.keys()])
        elif manner is Manner.IN_TURNS:
            self._take_turns(list(wanted.values()))
        else:
            self._bring_up(list(wanted.values()), fresh=manner is Manner.FRESH)

    def _run_trials(self, requests: list[Request]) -> None:
        planned = self._planned
        wanted = grouped((planned[r.cell], (r.trial, planned[r.control])) for r in requests if r.trial)
        is_timed = any(each.trial and each.trial.kind == "profiled" for each in requests)
        for cells in [[cell] for cell in wanted] if is_timed else [list(wanted)]:
            self._work_through(
                cells, lambda _, cell: with_trials(self._context, cell, self.result(cell), wanted[cell])
            )

    def _take_turns(self, wanted: list[Wanted]) -> None:
        """Give each cell an attempt in each round, in an order that swaps, so that a drift hits all alike."""
        results = {each.cell: self.result(each.cell) for each in wanted}
        turns = [
            (number, position if number % 2 == 0 else -position, each.cell)
            for position, each in enumerate(wanted)
            for first in [sum(attempt.alone for attempt in results[each.cell].attempts)]
            for number in range(first, first + each.attempts - len(results[each.cell].attempts))
        ]
        for *_, cell in sorted(turns, key=lambda turn: turn[:2]):
            if self.result(cell).verdict.ran:
                self._work_through(
                    [cell],
                    lambda run, c: run.run(len(self.result(c).attempts) + 1, fresh=True),
                    True,
                    alone=True,
                )

    def _bring_up(self, wanted: list[Wanted], fresh: bool = False) -> None:
        own = {each.cell: each for each in wanted if not self._may_share(each.cell)}
        self._work_through(
            list(own),
            lambda run, cell: run.run(own[cell].attempts, fresh, own[cell].in_doubt),
            fresh,
            shared=[each for each in wanted if each.cell not in own],
        )

    def _may_share(self, cell: Cell) -> bool:
        """Whether it may share a group. One that varies, by chance or with its neighbours, may not.

        Nor does a known crash or hang, which would end the group and then run again alone.
        """
        result = self.result(cell)
        varies = result.intermittent or "not-alone" in result.note_codes
        return cell.shares_a_group and not varies and not cell.is_known_to_end_its_group(result.nodes)

    @contextlib.contextmanager
    def writing_below(self, name: str) -> Iterator[RunFolder]:
        """Meanwhile results go into a run folder of that name, inside the run's own."""
        self._connect()
        own = self._context
        other = RunFolder(make_folder(own.folder.path / name), own.folder.redactor)
        try:
            other.describe(own.folder.state.info)
            self.folder, self._context = other, replace(own, folder=other, checkpoints=Checkpoints(other))
            yield other
            other.drop_checkpoints()
        finally:
            self.folder, self._context = own.folder, own
            with signals_ignored():
                other.finish()

    def scan(self, code: Code, old: TorchRequest, target: Software) -> Result:
        self._connect()
        results, nodes = list[Result](), self._context.nodes
        if not nodes.alive:
            raise InfraError("no node is left")

        async def work() -> None:
            hosts = [nodes.host(node.id) for node in nodes.alive]
            results.append(await self._context.environments.scan(hosts, code, old, target))

        self._until_done_or_stopped(work())
        return results[0]

    def say(self, text: str) -> None:
        self._progress.report(text)

    def result(self, cell: Cell) -> CellResult:
        return self.folder.state.cells[cell.id]

    def close(self) -> None:
        try:
            with self._connection:
                if self._connected:
                    self._loop.run_until_complete(self._wind_down())
        finally:
            self._loop.close()

    def _connect(self) -> None:
        if self._connected:
            return
        model = model_in(self._options.gpu or "") or self.folder.state.pins.get(_GPU_KIND)
        nodes = self._connection.enter_context(self._open_cluster(model, self._compares))
        wait = (self._options.wait_for_nodes or 0) if nodes.can_grow else 0
        environments = NodeEnvironments(self.folder, self._progress.report)
        setup = NodeSetup(environments, GpuPreflight(self.folder))
        self._context = RunContext(
            nodes,
            Scheduler(nodes, wait, self._progress.report),
            environments,
            setup,
            self.folder,
            self._progress,
            Checkpoints(self.folder),
        )
        self._connected = True
        self._wait_for_min_nodes()
        cluster = f"{nodes.name} ({nodes})"
        self._progress.report(f"running on {cluster}")
        if (model or nodes.gpu_kind) and set(nodes.gpu_kinds) - {nodes.gpu_kind}:
            kinds = listed(f"{count} {kind}" for kind, count in sorted(nodes.gpu_kinds.items()))
            self._progress.report(
                f"its GPUs are {kinds}; this run keeps to {nodes.gpu_kind or model} (see --gpu)"
            )
        self.folder.describe(self.folder.state.info.model_copy(update={"cluster": cluster}))

    def _wait_for_min_nodes(self) -> None:
        nodes, wanted, limit = self._context.nodes, self._options.min_nodes, self._options.wait_for_nodes
        seconds = 0 if not nodes.can_grow else _DEFAULT_WAIT_FOR_MIN_NODES if limit is None else limit
        deadline = time.monotonic() + seconds
        if len(nodes.alive) < wanted and seconds:
            self._progress.report(
                f"waiting up to {seconds:g} s for {wanted} nodes; there are {len(nodes.alive)}"
            )
        while len(nodes.alive) < wanted:
            if time.monotonic() >= deadline:
                raise InfraError(
                    f"the run is to have {wanted} nodes, and after {seconds:g} s it has {len(nodes.alive)}"
                )
            time.sleep(0.5)
            nodes.refresh()

    def _set_aside_what_cannot_run(self, cells: list[Cell]) -> list[Cell]:
        """Record those that the nodes or the builds fall short of, and return the others."""
        nodes, may_grow = list(self._context.nodes.ever_seen.values()), self._context.scheduler.expects_nodes
        ahead = forecast(
            cells, lambda need: None if may_grow else shortfall(need, nodes), self._cards, self._compares
        )
        self._context.environments.cuda_builds |= {
            torch.key: each.build for torch, each in ahead.choices.items() if each.build
        }
        self.folder.plan(
            records.not_run(self.result(cell), lack.code, lack.reason, self._options.is_optional(lack.axis))
            for cell, lack in ahead.untested.items()
        )
        return ahead.runnable

    def _cards(self, cells: list[Cell]) -> list[Card]:
        found: list[Card] = []

        async def ask_the_nodes() -> None:
            nodes = self._context.nodes
            asked = [self._context.setup.facts(nodes.host(n.id), n.address) for n in nodes.alive if n.gpus]
            for each in await asyncio.gather(*asked, return_exceptions=True):
                if not isinstance(each, BaseException):  # a lost node will meet its cells
                    found.extend(each.cards)

        if any(cell.backend.tensors == "cuda" for cell in cells):
            self._until_done_or_stopped(ask_the_nodes())
        return self._options.cards_among(found)

    def _work_through(
        self,
        cells: list[Cell],
        action: Callable[[CellRun, Cell], Awaitable[CellResult]],
        fresh: bool = False,
        alone: bool = False,
        shared: Sequence[Wanted] = (),
    ) -> None:
        """The action is for `cells`. Those of `shared` run many to a group."""
        alike = grouped(((sharing_key(each.cell), each.fresh), each) for each in shared)
        batches = {batch[0].cell: batch for batch in alike.values()}

        async def work(cell: Cell) -> None:
            if cell in batches:
                return await Batch(self._context, batches[cell], self._record).run()
            run = (ListingRun if cell.lists_checks else CellRun)(
                self._context, cell, self.result(cell), alone
            )
            result = await action(run, cell)
            checks = run.checks.results(result)
            self._progress.expect(len(checks))
            for check in checks:
                self.folder.record(check)
                self._progress.finished(check)
            self._record(cell, result)

        self._progress.expect(len(cells) + len(shared))
        self._context.checkpoints.expect(cells)
        self._until_done_or_stopped(Dispatcher(self._context, fresh, batches).run([*cells, *batches], work))

    def _record(self, cell: Cell, result: CellResult) -> None:
        if self._compares and cell.need.gpu and result.attempts:
            self.folder.pin(_GPU_KIND, self._context.nodes.gpu_kind)  # for --resume
        self.folder.record(result)
        self._context.checkpoints.moved_on(cell)
        self._progress.finished(result)

    def _until_done_or_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        main = self._loop.create_task(work)
        helpers = [
            self._loop.create_task(each) for each in (self._context.scheduler.keep_watch(), self._tick())
        ]
        on_stop_signal(lambda: self._loop.call_soon_threadsafe(main.cancel))
        try:
            done, _ = self._loop.run_until_complete(
                asyncio.wait([main, *helpers], return_when=asyncio.FIRST_COMPLETED)
            )
            done.pop().result()
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            for task in (main, *helpers):
                task.cancel()
            interrupt_on_signals()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._progress.report()

    async def _wind_down(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        if others:
            await asyncio.wait(others, timeout=5)
        await self._context.nodes.close()


def _stands(stored: CellResult | None, cell: Cell) -> bool:
    return (
        stored is not None
        and stored.fingerprint == cell.fingerprint
        and (stored.pending or stored.verdict not in (Verdict.UNTESTED, Verdict.INFRA_ERROR))
    )


def _ignore_abandoned_work(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Calls that nobody waits for any more fail as their actors are stopped."""
    if "never retrieved" not in context["message"] and "shielded future" not in context["message"]:
        loop.default_exception_handler(context)
