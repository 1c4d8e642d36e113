"""Run the CUDA and NCCL scenarios on this machine with no Ray and no network.

It is `matrix run` with threads in place of Ray's actors, on a torch that is already installed. It takes the
GPUs that it can see without asking anyone, so use it on an idle machine.
With no SCENARIO it runs those tagged cuda or nccl.

--first-stage runs the first stage of gpu_report, for which one card is enough: the founding reports with two
ranks on it, and then a watched job. That has this torch on both sides, so its answer should be go. With the
same --out, it goes on where it stopped.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import click

from matrix.cli.main import invoke
from matrix.cli.qualify import print_decision
from matrix.cli.run import print_results
from matrix.cli.watching import watched
from matrix.cluster.threads import without_ray
from matrix.core.errors import ExitCode
from matrix.core.place import NCCL_SHARED
from matrix.planning.cells import Cell
from matrix.spec.options import Given
from matrix.store.folder import make_folder
from matrix.workflows.qualify import qualify
from matrix.workflows.run import started

JOB = Path(__file__).resolve().with_name("gpu_job")


@click.command(help=__doc__)
@click.argument("scenarios", metavar="[SCENARIO]...", nargs=-1)
@click.option("--python", type=Path, help="A Python with torch, or its environment. Default: this one.")
@click.option("--first-stage", is_flag=True, help="Run the founding reports and a watched job.")
@click.option("--backend", help="Default: nccl,gloo-cuda; first stage: nccl-shared. gloo needs no GPU.")
@click.option("--world-size", help="Default: 1,2.")
@click.option("--out", type=Path, help="The run folder. Default: a new one in matrix-runs.")
def main(
    scenarios: tuple[str, ...],
    python: Path | None,
    first_stage: bool,
    backend: str | None,
    world_size: str | None,
    out: Path | None,
) -> int:
    torch = str(python.expanduser().absolute()) if python else "current"
    if first_stage:
        if scenarios or world_size:
            raise click.UsageError("--first-stage has its own scenarios and world sizes")
        return run_first_stage(torch, backend or NCCL_SHARED, make_folder(out and out.expanduser()))
    given = {"scenarios": scenarios} if scenarios else {"tags": ("cuda", "nccl")}
    given |= {"backends": (backend or "nccl,gloo-cuda",), "world_sizes": (world_size or "1,2",)}
    return run_cells(torch, given | ({"out": str(out)} if out else {}))


def run_cells(torch: str, given: Given, wanted: Callable[[Cell], bool] = lambda cell: True) -> int:
    given = given | {"torch": (torch,), "fresh": True}
    with watched("run") as listener, started("run", given, listener, cluster=without_ray) as (plan, runner):
        runner.run([cell for cell in plan.cells if wanted(cell) and not cell.ruled_out()])
    return print_results(runner.folder)


def run_first_stage(torch: str, backend: str, out: Path) -> int:
    began = time.monotonic()
    founding = run_founding_reports(torch, backend, out / "founding")
    exit_codes = founding, watch_a_job(torch, backend, out / "job")
    click.echo(f"\nThe first stage took {time.monotonic() - began:.0f} s.")
    return ExitCode.SURPRISE if ExitCode.SURPRISE in exit_codes else max(exit_codes)


def run_founding_reports(torch: str, backend: str, out: Path) -> int:
    def is_wanted(cell: Cell) -> bool:
        """Each cell starts CUDA anew, so gloo-cuda runs only where a report is about it."""
        brought = cell.scenario.definition.brings.backends
        return cell.backend.name != "gloo-cuda" or "gloo-cuda" in (backend, *brought)

    given = {"tags": ("founding",), "backends": (backend, "gloo-cuda"), "world_sizes": ("2",)}
    return run_cells(torch, given | {"out": str(out), "resume": True}, is_wanted)


def watch_a_job(torch: str, backend: str, out: Path) -> int:
    # One rank still shows the watching on a GPU if NCCL will not share the card.
    given = {"scenarios": (str(JOB),), "backends": (backend,), "world_sizes": ("1,2",)}
    given |= {"from_": torch, "to": (torch,), "out": str(out), "resume": True}
    with watched("qualify") as listener:
        decided = qualify(given, listener, without_ray)
    return print_decision(decided)


if __name__ == "__main__":
    sys.exit(invoke(sys.argv[1:], main, "gpu_check.py"))
