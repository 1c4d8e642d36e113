"""matrix doctor"""

import asyncio
import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import click

from matrix.cluster import connection
from matrix.cluster.address import choose_address
from matrix.cluster.nodes import Nodes
from matrix.core.errors import ExitCode, InfraError
from matrix.core.text import counted, listed, printable, wrap
from matrix.environments import reachability
from matrix.environments.cache import Cache
from matrix.environments.cards import Card
from matrix.planning.capacity import Node, shortfall
from matrix.planning.downloads import downloads_for, in_words
from matrix.planning.forecast import forecast
from matrix.planning.plan import make_plan
from matrix.supervision.in_host.host import Host, HostFacts

_ROOM_FOR_A_BUILD_MB = 2000
_ROOM_FOR_NCCL_MB = 1000
_NODE_SECONDS = 60


@dataclass(frozen=True)
class Remark:
    level: Literal["ok", "limit", "FAULT"]
    text: str
    fix: str | None = None
    command: str | None = None  # to paste, so never wrapped


@click.command()
@click.option("--address", metavar="ADDR", help="A Ray cluster: HOST:PORT, auto or local.")
def doctor_command(address: str | None) -> int:
    """Say what this machine or cluster can run, and how to fix what it cannot. Exit 3: nothing can run."""
    levels = set()
    for finding in itertools.chain(_cluster(address), _cached()):
        levels.add(finding.level)
        click.echo(wrap(finding.text, f"{finding.level:<7}", " " * 7))
        if finding.fix:
            click.echo(wrap(finding.fix, "       fix: ", " " * 12))
        if finding.command:
            click.echo(f"       {printable(finding.command)}")
    return ExitCode.INCOMPLETE if "FAULT" in levels else ExitCode.OK


def _cluster(given: str | None) -> Iterator[Remark]:
    if sys.platform != "linux":
        yield Remark(
            "FAULT", "ranks are supervised through Linux's /proc", "use a Linux machine or container"
        )
        return
    try:
        with connection.connected(choose_address(given)) as nodes:
            yield Remark("ok", f"{nodes.name}: {nodes}")
            yield from _capacity(nodes.alive)
            yield from asyncio.run(_examine(nodes))
    except InfraError as error:
        problem, _, command = str(error).partition("\n")
        yield Remark("FAULT", problem, command=command.strip())
        yield from _sources("here", reachability.problems(Cache()))


def _capacity(nodes: list[Node]) -> Iterator[Remark]:
    yield Remark("ok", f"gloo on CPU: world sizes up to {sum(node.cpu_slots for node in nodes)}")
    if gpus := sum(node.gpus for node in nodes):
        sharing = "nccl-shared and gloo-cuda: ranks can share a GPU"
        yield Remark("ok", f"nccl: up to {counted(gpus, 'rank')}; {sharing}")
    else:
        fix = "run where `nvidia-smi` shows one, or name a cluster that has some with --address"
        yield Remark("limit", "no GPU: nccl and gloo-cuda cells will be untested", fix)
    if len(nodes) == 1:
        fix = "join more nodes with `ray start --address`, or use cluster.yaml"
        yield Remark("limit", "one node: cells that need several will be untested", fix)


async def _examine(nodes: Nodes) -> list[Remark]:
    findings, cards = [], list[Card]()
    for node in nodes.alive:
        host = nodes.host(node.id)
        try:
            facts = await asyncio.wait_for(host.call(Host.describe, node.address), _NODE_SECONDS)
            missing = await host.call(Host.missing_tools, ("c++",), sys.executable)
            problems = await host.call(Host.source_problems)
        except (InfraError, asyncio.TimeoutError) as error:
            fix = "install torch-dist-matrix into the Python that runs Ray there"
            findings.append(Remark("FAULT", f"{node.address}: our actor does not start: {error}", fix))
            continue
        space = f"{node.address}: {facts.free_megabytes:,} MB free for environments in {facts.cache}"
        if facts.free_megabytes >= _ROOM_FOR_A_BUILD_MB:
            findings.append(Remark("ok", space))
        else:
            findings.append(Remark("limit", space, "run `matrix envs prune` there, or set MATRIX_CACHE_DIR"))
        if missing:
            text = f"{node.address}: no c++, so scenarios that compile with inductor will be untested"
            findings.append(Remark("limit", text, "install g++"))
        findings += [*(_gpus(node, facts) if node.gpus else ()), *_sources(node.address, problems)]
        cards += facts.cards if node.gpus else ()
    await nodes.close()
    if len(nodes.gpu_kinds) > 1:
        text = f"several kinds of GPU ({listed(sorted(nodes.gpu_kinds))}): qualify and bisect keep to one"
        findings.append(Remark("limit", text, "pick it with --gpu"))
    return [*findings, *_default_run(list(dict.fromkeys(cards)), nodes.alive)]


def _gpus(node: Node, facts: HostFacts) -> Iterator[Remark]:
    for card, count in Counter(facts.cards).items():
        yield Remark("ok", f"{node.address}: {count} x {card}")
    if not facts.cards:
        text = f"{node.address}: Ray has GPUs, but nvidia-smi names none, so PyPI's builds will be tried"
        yield Remark("limit", text, "install the NVIDIA driver's tools there, or give --gpu and --driver")
    if (facts.shared_megabytes or 0) < _ROOM_FOR_NCCL_MB:
        text = f"{node.address}: /dev/shm has {facts.shared_megabytes or 0:,} MB, which NCCL may exhaust"
        yield Remark("limit", text, "in Docker, give --shm-size=8g or --ipc=host")


def _default_run(cards: list[Card], nodes: list[Node]) -> Iterator[Remark]:
    ahead = forecast(make_plan({}, online=False).cells, lambda need: shortfall(need, nodes), lambda _: cards)
    yield from (Remark("limit", choice.problem) for choice in ahead.choices.values() if choice.problem)
    for download in downloads_for(ahead.runnable, ahead.choices):
        yield Remark("ok", f"for the default run, {in_words(replace(download, packages=[]))}")


def _cached() -> Iterator[Remark]:
    built = {entry.about["torch"] for entry in Cache().entries() if entry.about and "torch" in entry.about}
    yield Remark("ok", f"cached here, and usable offline: {', '.join(sorted(built)) or 'no torch yet'}")


def _sources(where: str, problems: dict[str, str | None]) -> Iterator[Remark]:
    for name, problem in problems.items():
        if problem is None:
            yield Remark("ok", f"{where}: {name} answers")
        else:
            mirror = reachability.MIRROR_VARIABLES[name]
            fix = f"set HTTPS_PROXY, or {mirror} to a mirror, or give --torch the path of a Python"
            yield Remark("limit", f"{where}: no new build can come from {name}: {problem}", fix)
