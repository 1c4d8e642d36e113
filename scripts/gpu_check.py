"""Run the CUDA and NCCL scenarios on this machine with no Ray and no network.

It is `matrix run` with threads in place of Ray's actors, on a torch that is already installed. It takes the
GPUs that it can see without asking anyone, so use it on an idle machine.
With no SCENARIO it runs those tagged cuda or nccl.
"""

import sys
from pathlib import Path

import click

from matrix.cli.main import invoke
from matrix.cli.run import print_results
from matrix.cli.watching import watched
from matrix.cluster.threads import without_ray
from matrix.workflows.run import started


@click.command(help=__doc__)
@click.argument("scenarios", metavar="[SCENARIO]...", nargs=-1)
@click.option("--python", type=Path, help="A Python with torch, or its environment. Default: this one.")
@click.option("--backend", default="nccl,gloo-cuda", show_default=True, help="gloo needs no GPU.")
@click.option("--world-size", default="1,2", show_default=True)
@click.option("--out", help="The run folder. Default: a new one in matrix-runs.")
def main(
    scenarios: tuple[str, ...], python: Path | None, backend: str, world_size: str, out: str | None
) -> int:
    given = {"scenarios": scenarios} if scenarios else {"tags": ("cuda", "nccl")}
    given |= {"torch": (str(python.expanduser().absolute()) if python else "current",), "fresh": True}
    given |= {"backends": (backend,), "world_sizes": (world_size,), **({"out": out} if out else {})}
    with watched("run") as listener, started("run", given, listener, cluster=without_ray) as (plan, runner):
        runner.run([cell for cell in plan.cells if not cell.ruled_out()])
    return print_results(runner.folder)


if __name__ == "__main__":
    sys.exit(invoke(sys.argv[1:], main, "gpu_check.py"))
