"""matrix doctor"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import click

from matrix.cluster import connection, local
from matrix.cluster.address import choose_address
from matrix.environments.cache import Cache
from matrix.errors import ExitCode, InfraError
from matrix.planning.capacity import Node
from matrix.reports.text import counted, wrap

if TYPE_CHECKING:
    from matrix.cluster.nodes import Nodes

_ROOM_FOR_A_BUILD_MB = 2000
_NODE_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "limit", "FAULT"]
    text: str
    fix: str | None = None


@click.command()
@click.option("--address", metavar="ADDR", help="A Ray cluster: HOST:PORT, auto or local.")
def doctor_command(address: str | None) -> int:
    """Say what this machine or cluster can run, and how to fix what it cannot. Exit 3: nothing can run."""
    levels = set()
    for finding in (finding for check in (_cluster(address), _sources()) for finding in check):
        levels.add(finding.level)
        click.echo(wrap(finding.text, f"{finding.level:<7}", " " * 7))
        if finding.fix:
            click.echo(wrap(finding.fix, "       fix: ", " " * 12))
    return ExitCode.INCOMPLETE if "FAULT" in levels else ExitCode.OK


def _cluster(given: str | None) -> Iterator[Finding]:
    if sys.platform != "linux":
        yield Finding(
            "FAULT", "ranks are supervised through Linux's /proc", "use a Linux machine or container"
        )
        return
    try:
        address = choose_address(given)
        with connection.connected(address):
            from matrix.cluster.nodes import Nodes

            nodes = Nodes(local.SLOTS_PER_CLUSTER_CPU if address else local.SLOTS_PER_EMBEDDED_CPU)
            yield Finding(
                "ok", f"{f'the Ray cluster at {address}' if address else 'an embedded Ray'}: {nodes}"
            )
            yield from _capacity(nodes.alive)
            yield from asyncio.run(_examine(nodes))
    except InfraError as error:
        yield Finding("FAULT", str(error))


def _capacity(nodes: list[Node]) -> Iterator[Finding]:
    yield Finding("ok", f"gloo on CPU: world sizes up to {sum(node.cpu_slots for node in nodes)}")
    if gpus := sum(node.gpus for node in nodes):
        yield Finding(
            "ok", f"nccl and gloo-cuda: up to {counted(gpus, 'rank')}; a run tests each build on the GPU"
        )
    else:
        fix = "run where `nvidia-smi` shows one, or name a cluster that has some with --address"
        yield Finding("limit", "no GPU: nccl and gloo-cuda cells will be untested", fix)
    if len(nodes) == 1:
        fix = "join more nodes with `ray start --address`, or use cluster.yaml"
        yield Finding("limit", "one node: cells that need several will be untested", fix)


async def _examine(nodes: "Nodes") -> list[Finding]:
    from matrix.cluster.host import Host

    findings = []
    for node in nodes.alive:
        host = nodes.host(node.id)
        try:
            facts = await asyncio.wait_for(host.call(Host.describe, node.address), _NODE_SECONDS)
            missing = await host.call(Host.missing_tools, ("c++",), sys.executable)
        except (InfraError, asyncio.TimeoutError) as error:
            fix = "install torch-dist-matrix into the Python that runs Ray there"
            findings.append(Finding("FAULT", f"{node.address}: our actor does not start: {error}", fix))
            continue
        space = f"{node.address}: {facts.free_megabytes:,} MB free for environments in {facts.cache}"
        if facts.free_megabytes >= _ROOM_FOR_A_BUILD_MB:
            findings.append(Finding("ok", space))
        else:
            findings.append(Finding("limit", space, "run `matrix envs prune` there, or set MATRIX_CACHE_DIR"))
        if missing:
            text = f"{node.address}: no c++, so scenarios that compile with inductor will be untested"
            findings.append(Finding("limit", text, "install g++"))
    await nodes.close()
    return findings


def _sources() -> Iterator[Finding]:
    from matrix.environments import conda, pypi

    cache = Cache()
    built = sorted(
        {entry.about["torch"] for entry in cache.entries() if entry.about and "torch" in entry.about}
    )
    yield Finding("ok", f"cached here, and usable offline: {', '.join(built) or 'no torch yet'}")
    sources: dict[str, tuple[Callable[[], object], str]] = {
        "conda-forge": (lambda: conda.solve(cache, ["python 3.11.*"]), "MATRIX_CONDA_CHANNEL"),
        "PyPI": (lambda: pypi.find_torch(cache, "", ["--refresh"]), "UV_DEFAULT_INDEX"),
    }
    for name, (ask, variable) in sources.items():
        try:
            problem = None if ask() else "it lacks what we need"
        except (InfraError, OSError) as error:
            problem = str(error)[:200]
        if problem is None:
            yield Finding("ok", f"{name} answers")
        else:
            fix = f"set HTTPS_PROXY, or {variable} to a mirror, or give --torch the path of a Python"
            yield Finding("limit", f"no new build can come from {name}: {problem}", fix)
