"""One start of a step: its slots, its nodes, its ranks, and the judge's outcomes."""

import asyncio
import logging
import re
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InfraError, TransientError, Untestable
from matrix.core.observation import Observation, StopReason, are_self_started
from matrix.core.place import STAND_IN, Params
from matrix.core.text import listed, some_of
from matrix.core.verdicts import Verdict
from matrix.engine import checkpoint_transfer, leftovers, records
from matrix.engine.context import RanAhead, RunContext
from matrix.engine.gpu_preflight import fault_of_the_box
from matrix.engine.node_setup import CannotFork
from matrix.engine.watching import CellWatcher
from matrix.judging import shared_gpu
from matrix.judging.judge import Criteria, Outcome, judge
from matrix.judging.seen_size import size_seen
from matrix.planning.cells import Cell
from matrix.planning.company import UNSEEN_PORTS, MustGiveWay
from matrix.planning.intent import means_a_group, plainly_starts_ranks, uncalled_tests
from matrix.planning.own_size import may_fix_its_size
from matrix.planning.steps import Step
from matrix.store.results import Attempt, Build, Cause, CellResult
from matrix.supervision.in_driver.attempt import run_step
from matrix.supervision.in_driver.share import NodeShare

logger = logging.getLogger(__name__)
_TRIES = 4
_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE", re.I)
_RUN_ONCE = "the script starts its own ranks, so it was run once, as with --launch self"
_OWN_PORT = "it picks its own port, which another cell may have been using, so it was started again"
_TRIES_ALONE = 3
_FAILED_IN_COMPANY = (
    "{job} failed beside another cell and then passed {times} times alone, which is what counts. Its cells "
    "may share a file or lack memory (give --jobs-at-once 1), or it fails by chance (raise --repeat): {why}"
)
_CAUGHT = (
    "it printed the error's text and ended well. If it catches its error, give --output in place of --error"
)
_RUNS_TO_ITS_END = "will run to its end. If that is far off, stop with Ctrl-C and give --steps 20"


class StepRunner:
    """For the steps of one cell. It keeps what they show of where the cell ran."""

    def __init__(
        self, context: RunContext, cell: Cell, so_far: CellResult, exchange: Path | None = None
    ) -> None:
        """`exchange`: in a trial, where the tensors are kept that one side gives the other."""
        self._context, self._cell, self._exchange = context, cell, exchange
        self.result, self.notes = so_far, so_far.coded_notes

    async def start(self, step: Step, checkpoint: Path | None = None) -> tuple[list[Outcome], list[Params]]:
        """The outcomes, and the checks that the step meant to run."""
        asked = step
        if not (seen := self._seen_ahead(step)):
            step, seen = await self._observe_fairly(self._open_to_any_size(step), checkpoint)
        others = {version for rank in seen.ranks for version in rank.torch_versions} - {
            self.result.torch_version
        }
        if others and step.project:  # as after `source .venv/bin/activate`
            raise Untestable(f"the job imported torch {listed(sorted(others))}, and not the one under test")
        outcomes = judge(self._criteria(step), seen)
        if step.any_size_up_to:
            self._keep_for_its_size(asked, seen, size_seen(outcomes[0].attempt, step.world_size))
        for outcome in outcomes:
            outcome.attempt.launch = "self" if step.program.starts_own_ranks else "ranks"
            outcome.attempt.stage = step.handoff
            outcome.attempt.shared = bool(step.to_run)
        self._note_what_the_copy_lacks(outcomes)
        self._note_a_caught_error(outcomes[0])
        return outcomes, [check for rank in seen.ranks for check in rank.announced]

    def _open_to_any_size(self, step: Step) -> Step:
        """Let a command run on with the ranks that it chose, where our offer made no other difference."""
        cell = self._cell
        has_devices = step.gpus_per_rank or step.stand_in_gpus
        if has_devices or step.program.in_python or step.handoff or cell.nodes or self.result.attempts:
            return step
        slots = max((node.cpu_slots for node in self._context.nodes.alive), default=0)
        return replace(step, any_size_up_to=slots) if may_fix_its_size(cell.scenario, cell.options) else step

    def _keep_for_its_size(self, step: Step, seen: Observation, size: int | None) -> None:
        took_the_offer = step.world_size in (size, *(group.world_size for group in seen.groups))
        if size and not took_the_offer and seen.ending is not StopReason.WRONG_GROUP:
            ahead = RanAhead(step.at_size(size), seen, self.result, dict(self.notes))
            self._context.ran_ahead[replace(self._cell, world_size=size).id] = ahead

    def _seen_ahead(self, step: Step) -> Observation | None:
        ahead = self._context.ran_ahead.pop(self._cell.id, None)
        if not (ahead and ahead.step == step and ahead.where.torch_version and ahead.where.build):
            return None
        self._note_where(ahead.where.nodes, ahead.where.torch_version, ahead.where.build)
        self.notes |= ahead.notes
        return ahead.seen

    def ran_with(self, other: "StepRunner") -> None:
        """For a cell whose check ran in the other's step."""
        if other.result.torch_version and other.result.build:
            self._note_where(other.result.nodes, other.result.torch_version, other.result.build)
        self.notes |= other.notes

    def _note_what_the_copy_lacks(self, outcomes: list[Outcome]) -> None:
        said = "\n".join(each.attempt.cause.message or "" for each in outcomes if each.attempt.cause)
        ignored = project.ignored if said and (project := self._cell.scenario.project) else []
        if named := [name for name in ignored if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", said)]:
            lack = f"the job's copy lacks what a .gitignore names: {some_of(named)}"
            self.notes[f"{lack}. If the job needs that, give --link {named[0]}"] = "left-out"

    def _note_a_caught_error(self, outcome: Outcome) -> None:
        """Note a script that printed its error and went on, as one from a report often does."""
        scenario, verdict = self._cell.scenario, outcome.attempt.verdict
        messages = [each.message for each in scenario.definition.error if each.message and scenario.shell]
        if not outcome.attempt.cause and verdict in (Verdict.PASSED, Verdict.UNTESTED):
            if any(message in log for message in messages for log in outcome.logs):
                self.notes[_CAUGHT] = "caught-error"

    def refuse_to_blame_torch(self, attempt: Attempt) -> None:
        if fault := fault_of_the_box(attempt):
            raise Untestable(f"NCCL failed because {fault}")

    def _criteria(self, step: Step) -> Criteria:
        scenario = self._cell.scenario
        definition = scenario.definition
        is_a_suite = step.program.check_param is not None
        return Criteria(
            backend=STAND_IN if step.stand_in_gpus else step.backend,
            device=step.device,
            world_size=step.world_size,
            error=definition.error,
            unsupported=definition.unsupported,
            needs_group=definition.needs_group and not is_a_suite and step.to_list is None,
            uncalled_tests=uncalled_tests(scenario),
            any_group=is_a_suite,
            size_given=step.size_given_to_ranks,
            stops_at=step.stops_at,
            means_a_group=means_a_group(scenario),
            is_the_users=not scenario.built_in,
            is_listing=step.to_list is not None,
            handoff=step.handoff,
        )

    async def _observe_fairly(self, step: Step, checkpoint: Path | None) -> tuple[Step, Observation]:
        """A job's unknown failure beside another job counts only once it has failed alone too."""
        known, job = self._context.scheduler.side_by_side, self._cell.scenario.name
        step, seen = await self._observe_patiently(step, checkpoint)
        if (doubted := self._cause(step, seen)) and seen.had_company and not known.fails_alone(job, doubted):
            tries = max(_TRIES_ALONE, self._cell.options.repeat)  # --repeat is for a rare fault
            for _ in range(tries):
                step, seen = await self._observe_patiently(step.in_turns(), checkpoint)
                if self._judged(step, seen).verdict.fails:
                    break
                known.takes_turns.add(job)
            else:
                note = _FAILED_IN_COMPANY.format(job=job, times=tries, why=doubted.summary())
                self.notes[note] = "failed-in-company"
        if not seen.had_company and (cause := self._cause(step, seen)):
            known.note_a_failure_alone(job, cause)
        return step, seen

    def _cause(self, step: Step, seen: Observation) -> Cause | None:
        """Of a job's failure that no signature describes."""
        attempt = self._judged(step, seen) if step.company.is_a_job else None
        return attempt.cause if attempt and attempt.verdict is Verdict.OTHER_FAILURE else None

    def _judged(self, step: Step, seen: Observation) -> Attempt:
        return judge(self._criteria(step), seen)[0].attempt

    async def _observe_patiently(self, step: Step, checkpoint: Path | None) -> tuple[Step, Observation]:
        """Our faults, and our wrong guesses at how to start it, are tried again. What it did is kept."""
        faults = 0
        while True:
            step = self._as_found(step)
            try:
                seen = await self._observe(step, checkpoint)
                if not self._shows_a_wrong_start(step, seen):
                    return step, seen
            except MustGiveWay as error:
                self._give_way(error.port)
            except CannotFork:
                step = step.started_fresh()
            except TransientError as error:
                faults += 1
                if faults == _TRIES:
                    raise InfraError(f"{error} ({_TRIES} tries)") from error
                self.notes[f"tried again after a fault of ours: {error}"] = "tried-again"
                await asyncio.sleep(0.2 * faults)

    def _as_found(self, step: Step) -> Step:
        was_seen_to = self._cell.place.without("torch") in self._context.found_to_start_own_ranks
        if step.may_start_own_ranks and (was_seen_to or plainly_starts_ranks(self._cell.scenario)):
            self.notes[_RUN_ONCE] = "run-once"
            step = step.run_once()
        return step

    def _shows_a_wrong_start(self, step: Step, seen: Observation) -> bool:
        if step.may_start_own_ranks and are_self_started(seen.groups, step.world_size):
            self._context.found_to_start_own_ranks.add(self._cell.place.without("torch"))
            return True
        if step.company.may_hide_a_port and not seen.had_all_ports:
            if any(_PORT_TAKEN.search(failure.message) for failure in seen.failures):
                self._give_way(UNSEEN_PORTS)
                return True
        return False

    def _give_way(self, port: int | None) -> None:
        known, scenario = self._context.scheduler.side_by_side, self._cell.scenario.name
        if port is None:
            known.takes_turns.add(scenario)
            self._context.scheduler.say_once(f"memory is short, so the cells of {scenario} take turns")
        else:
            known.ports[scenario] = known.ports.get(scenario, frozenset()) | {port}
            self.notes[_OWN_PORT] = "own-port"

    async def _observe(self, step: Step, checkpoint: Path | None) -> Observation:
        context, scenario, known = self._context, self._cell.scenario, self._context.scheduler.side_by_side
        need = self._cell.need
        need = replace(need, ranks=step.world_size, nodes=need.nodes and min(need.nodes, step.world_size))
        if step.program.starts_own_ranks and not step.program.spans_nodes:
            need = replace(need, nodes=1, allowed_nodes=None)
        async with (
            context.scheduler.slots_for(need, step.company) as reservation,
            context.setup.ready(shares := reservation.shares, step) as placement,
        ):
            title = self.result.title
            if len(step.to_run) > 1:
                title = f"{len(step.to_run)} checks of {scenario.name} ({self.result.where})"
            logger.debug("starting %s", title)
            self._note_where(len(shares), *await context.setup.proven_build(placement, step))
            folder = await context.setup.working_folder(shares, scenario)
            before = leftovers.listing(scenario.shell, context.folder.path)
            links = await known.state_of_links(step.company)
            with context.progress.running(title, self._hint_for_a_long_job()) as show:
                watcher = CellWatcher(context.scheduler, reservation, show)
                async with (
                    checkpoint_transfer.carried(checkpoint, step, placement) as delivery,
                    checkpoint_transfer.exchange_carried(
                        self._exchange, step, delivery.placement
                    ) as with_both,
                ):
                    seen = await run_step(
                        replace(step, company=reservation.company), folder, with_both.placement, watcher
                    )
            seen = replace(
                seen,
                ignored_its_checkpoint=step.handoff == "read" and not delivery.was_read,
                had_company=reservation.had_company,
                had_all_ports=UNSEEN_PORTS in reservation.company.ports,
            )
            if seen.ending is StopReason.EXITED and not seen.failures:
                await known.note_a_pass(step.company, links)
            after = leftovers.listing(scenario.shell, context.folder.path)
            self._note_survivors(seen, shares)
        if reservation.need != need:
            self.notes[shared_gpu.note_on(seen)] = "shared-gpu"
        self.notes |= dict.fromkeys(folder.notes, "working-folder")
        self.notes |= leftovers.note_on_leftovers(before, after)
        return seen

    def _hint_for_a_long_job(self) -> str | None:
        scenario = self._cell.scenario
        is_open_ended = (
            (scenario.project or scenario.shell) and scenario.is_watched and not scenario.definition.steps
        )
        return f"{scenario.name} {_RUNS_TO_ITS_END}" if is_open_ended else None

    def _note_survivors(self, seen: Observation, shares: list[NodeShare]) -> None:
        """While the slots are still ours, so that no other cell gets such a GPU in between."""
        node_ids = {share.name: share.node for share in shares}
        for rank in (rank for rank in seen.ranks if rank.survivors):
            note = f"a process survived SIGKILL: {listed(rank.survivors)} on {rank.node}"
            if rank.gpus:
                note += f", so its GPU {listed(rank.gpus)} is out of this run. It may need a reset"
            self.notes[note] = "survived"
            self._context.scheduler.retire(node_ids[rank.node], rank.gpus, note)

    def _note_where(self, nodes: int, torch_version: str, build: Build) -> None:
        if nodes != self.result.nodes:
            self.result = records.blank_result(self._cell, nodes)
        self.result = self.result.model_copy(update={"torch_version": torch_version, "build": build})
