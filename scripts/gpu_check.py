"""Run the CUDA and NCCL scenarios on this machine with no Ray and no network.

It drives the supervision layer and the judge directly, one cell at a time, on a torch that is already
installed. It takes the GPUs that it can see without asking anyone, so use it on an idle machine.
With no SCENARIO it runs those tagged cuda or nccl.
"""

import asyncio
import contextlib
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import click

from matrix.cli.invocation import Invocation, prepare
from matrix.cli.session import redactor_for
from matrix.cluster import local
from matrix.engine import launches, records
from matrix.engine.probe import Probe
from matrix.engine.workplaces import workplace_of
from matrix.errors import ExitCode, InfraError, InputError, StoreError, Untestable
from matrix.judging.attempts import conclude
from matrix.judging.judge import judge
from matrix.planning.capacity import Need, shortfall, to_reserve
from matrix.planning.cells import Cell
from matrix.planning.habits import habits_of
from matrix.reports import table
from matrix.store import folder as folders
from matrix.store.folder import RunFolder
from matrix.store.results import BackendInfo, Build, CellResult, Run, RunInfo, TorchInfo
from matrix.supervision.attempt import run_attempt
from matrix.supervision.layout import NodeShare
from matrix.supervision.remote import InThread, Remote
from matrix.supervision.slot import Slot
from matrix.supervision.templates import Templates
from matrix.supervision.variables import Interpreter, site_variables
from matrix.text import listed
from matrix.verdicts import Verdict


class Check:
    def __init__(self, invocation: Invocation, folder: RunFolder, templates: Templates) -> None:
        (torch,) = invocation.torches
        self._config, self._folder = invocation.config, folder
        self._machine = local.this_machine()
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = visible.split(",") if visible else [str(gpu) for gpu in range(self._machine.gpus)]
        self._interpreter = Interpreter(str(torch.location), site=site_variables(os.environ), borrowed=True)
        self._template = templates.start(self._interpreter)
        self._slots: list[Remote[Slot]] = []
        self._probe = Probe(folder, self._config.startup_timeout)

    async def result_of(self, cell: Cell) -> CellResult:
        result, facts = records.blank_result(cell, self._config), self._template.facts
        if reason := self._lack(cell):
            return records.not_run(result, Verdict.UNTESTED, reason)
        share = self._share(cell.need)
        try:
            card = listed(dict.fromkeys(local.cards()))
            gpu = await self._probe.prove(cell, [share], [card]) if cell.backend.tensors == "cuda" else {}
        except Untestable as error:
            return records.not_run(result, Verdict.UNTESTED, str(error))
        place, fixed_ports = workplace_of(cell.scenario), habits_of(cell.scenario).fixed_ports
        launch = launches.launch_of(cell, place, self._config, True, fixed_ports)
        interpreter = replace(self._interpreter, env=launches.variables_of(cell))
        seen = await run_attempt(launch, [replace(share, interpreter=interpreter)])
        attempt = judge(launches.question_of(cell), seen)
        for rank, observed in zip(attempt.ranks, seen.ranks, strict=True):
            rank.log = self._folder.write_log(cell.id, 1, rank.rank, observed.log)
        result.torch_version = facts.torch_version
        result.build = Build(source="python", python=facts.python, cuda=facts.cuda).model_copy(update=gpu)
        return conclude(result, [attempt])

    def _lack(self, cell: Cell) -> str | None:
        requires = cell.scenario.definition.requires
        if lack := shortfall(cell.need, [self._machine]):
            return lack.reason
        if requires.packages:
            return "needs packages, and this check installs nothing"
        missing = [tool for tool in requires.tools if not shutil.which(tool)]
        return f"needs {', '.join(missing)} on PATH" if missing else None

    def _share(self, need: Need) -> NodeShare:
        slots, reserved = need.ranks * need.slots_per_rank, to_reserve(need, [self._machine])
        self._slots += [InThread(Slot()) for _ in range(slots - len(self._slots))]
        gpus = self._gpus[: reserved.ranks * reserved.slots_per_rank] if need.gpu else []
        address = self._machine.address
        return NodeShare(address, address, None, self._template, self._interpreter, self._slots[:slots], gpus)


def _describe(invocation: Invocation) -> RunInfo:
    return RunInfo(
        cluster="this machine, without Ray",
        torches=[
            TorchInfo(label=torch.label, version=torch.version, entry=entry)
            for torch, entry in invocation.torches.items()
        ],
        backends={b.name: BackendInfo(backend=b.library, device=b.tensors) for b in invocation.backends},
        scenarios={each.name: records.describe_scenario(each) for each in invocation.scenarios},
    )


async def run_cells(invocation: Invocation, folder: RunFolder) -> Run:
    cells = [cell for cell in invocation.cells if not cell.ruled_out()]
    try:
        folder.describe(_describe(invocation))
        folder.plan(records.blank_result(cell, invocation.config) for cell in cells)
        with contextlib.closing(Templates()) as templates:
            check = Check(invocation, folder, templates)
            for cell in cells:
                try:
                    result = await check.result_of(cell)
                except InfraError as error:
                    result = records.not_run(folder.state.cells[cell.id], Verdict.INFRA_ERROR, str(error))
                folder.record(result)
                if result.verdict is not Verdict.UNTESTED:
                    click.echo(f"{result.verdict}: {result.name} ({result.where})", err=True)
    finally:
        folder.finish()
    return folder.state.as_run()


@click.command(help=__doc__)
@click.argument("scenarios", metavar="[SCENARIO]...", nargs=-1)
@click.option("--python", type=Path, help="A Python with torch, or its environment. Default: this one.")
@click.option("--backend", default="nccl,gloo-cuda", show_default=True, help="gloo needs no GPU.")
@click.option("--world-size", default="1,2", show_default=True)
@click.option("--out", type=Path, help="The run folder. Default: a new one in matrix-runs.")
def main(
    scenarios: tuple[str, ...], python: Path | None, backend: str, world_size: str, out: Path | None
) -> None:
    torch = str(python.expanduser().absolute()) if python else "current"
    options = {
        "scenarios": scenarios,
        "tags": () if scenarios else ("cuda", "nccl"),
        "torch": torch,
        "backends": backend,
        "world_sizes": world_size,
    }
    try:
        invocation = prepare(options, online=False)
        if out and folders.holds_a_run(out):
            raise InputError(f"{out}: already holds a run; choose another --out")
        folder = RunFolder(folders.make_folder(out), redactor_for(invocation))
        run = asyncio.run(run_cells(invocation, folder))
    except (InputError, InfraError, StoreError) as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.INCOMPLETE)
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
    click.echo(f"{table.render(run)}\n\nResults and logs: {folder.path}")
    sys.exit(run.exit_code())


if __name__ == "__main__":
    main()
