"""Everything that must be true of a node before a cell's ranks start there."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import partial

from matrix.cluster.host import Host, HostFacts
from matrix.engine import launches
from matrix.engine.probe import Probe
from matrix.engine.provisions import Once, Provisions
from matrix.engine.warm import WarmTemplates
from matrix.engine.workplaces import Workplace, workplace_of
from matrix.errors import InfraError, TransientError, Untestable
from matrix.planning.cells import Cell
from matrix.planning.habits import habits_of
from matrix.planning.torches import extras
from matrix.spec.conditions import release_of
from matrix.spec.scenario import Scenario
from matrix.store.results import Build
from matrix.supervision.layout import NodeShare
from matrix.supervision.remote import Remote
from matrix.supervision.slot import Slot
from matrix.supervision.templates import Template, TorchFacts
from matrix.supervision.variables import Interpreter, site_variables
from matrix.text import listed

_COMPILED_IN = ("gloo", "nccl", "mpi", "ucc", "xccl")


class CannotFork(Exception):
    """With the scenario's variables or packages torch does not import. Fresh ranks will show why."""


@dataclass(frozen=True)
class Site:
    """A node, with the slots that a cell has on it."""

    host: Remote[Host]
    address: str
    name: str
    slots: list[Remote[Slot]]
    gpus: list[str]


@dataclass(frozen=True)
class Staged:
    share: NodeShare
    build: Build


class Staging:
    def __init__(self, provisions: Provisions, probe: Probe) -> None:
        self._provisions, self._probe, self._templates, self._once = (
            provisions,
            probe,
            WarmTemplates(),
            Once(),
        )
        self._site = site_variables(os.environ)

    async def facts(self, host: Remote[Host], address: str) -> HostFacts:
        return await self._once(host, lambda: host.call(Host.describe, address))

    async def warm_up(self, host: Remote[Host], cell: Cell, fresh: bool) -> None:
        """Ahead of need. A failure here will meet the cell itself."""
        with contextlib.suppress(InfraError, CannotFork):
            async with self._template(host, cell, fresh):
                pass

    @contextlib.asynccontextmanager
    async def stage(self, site: Site, cell: Cell, fresh: bool) -> AsyncIterator[Staged]:
        host = site.host
        environment = await self._provisions.environment(host, cell.torch)
        if tools := cell.scenario.definition.requires.tools:
            key = (host, tools, environment.python)
            if missing := await self._once(key, lambda: host.call(Host.missing_tools, *key[1:])):
                raise Untestable(f"needs {', '.join(missing)} on PATH")
        facts = await self.facts(host, site.address)
        async with self._template(host, cell, fresh) as (template, interpreter):
            _check_build(cell, template.facts)
            share = NodeShare(
                site.name, site.address, facts.interface, template, interpreter, site.slots, site.gpus
            )
            torch = template.facts
            build = Build(
                source=environment.source, python=torch.python, package=environment.package, cuda=torch.cuda
            )
            yield Staged(share, build)

    async def proven_build(self, sites: list[Site], cell: Cell, staged: list[Staged]) -> Build:
        """For a cell on CUDA, only once the probe has passed on its nodes."""
        if cell.backend.tensors != "cuda":
            return staged[0].build
        env, shares, cards = tuple(launches.column_variables(cell).items()), [], []
        for site, each in zip(sites, staged, strict=True):
            plain = await self._interpreter(site.host, cell, for_scenario=False)
            shares.append(replace(each.share, interpreter=replace(plain, env=env)))
            cards.append(listed(dict.fromkeys((await self.facts(site.host, site.address)).cards)))
        return staged[0].build.model_copy(update=await self._probe.prove(cell, shares, cards))

    async def workplace(self, sites: list[Site], scenario: Scenario) -> Workplace:
        if (shell := scenario.shell) is None:
            return workplace_of(scenario)
        asked = shell.folder, shell.script, scenario.bundle.files[scenario.definition.script]
        seen = [await self._once((s.host, shell), partial(s.host.call, Host.sees, *asked)) for s in sites]
        return workplace_of(scenario, nodes_see_it=all(seen))

    async def _interpreter(self, host: Remote[Host], cell: Cell, for_scenario: bool) -> Interpreter:
        request = cell.torch
        environment = await self._provisions.environment(host, request)
        packages = extras(cell.scenario.definition.requires.packages) if for_scenario else ()
        import_path = await self._provisions.import_path(host, request, packages)
        borrowed = environment.folder is None
        if borrowed:  # the user's own PYTHONPATH may be how that interpreter finds its torch
            import_path += tuple(
                map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":")))
            )
        key = (host, "compile cache", request.key)
        return Interpreter(
            python=environment.python,
            import_path=import_path,
            env=launches.variables_of(cell) if for_scenario else request.env,
            site=self._site,
            borrowed=borrowed,
            compile_cache=await self._once(key, lambda: host.call(Host.compile_cache, environment, request)),
        )

    @contextlib.asynccontextmanager
    async def _template(
        self, host: Remote[Host], cell: Cell, fresh: bool
    ) -> AsyncIterator[tuple[Template, Interpreter]]:
        """Fresh ranks need one too: it starts them, and serves their store."""
        own = await self._interpreter(host, cell, for_scenario=True)
        plain = await self._interpreter(host, cell, for_scenario=False)
        preload = () if fresh else habits_of(cell.scenario).preload
        async with contextlib.AsyncExitStack() as stack:
            try:
                template = await stack.enter_async_context(
                    self._templates.use(host, plain if fresh else own, preload)
                )
            except InfraError as error:
                if fresh or isinstance(error, TransientError):
                    raise
                raise CannotFork from error
            yield template, own


def _check_build(cell: Cell, facts: TorchFacts) -> None:
    request, library = cell.torch, cell.backend.library
    if request.release and release_of(facts.torch_version) != request.release:
        raise InfraError(
            f"asked for torch {request.version}, but the ranks would import {facts.torch_version}"
        )
    if library in _COMPILED_IN and library not in facts.backends:
        raise Untestable(f"this build of torch has no {library}", "backend")
    if cell.backend.tensors == "cuda" and facts.cuda is None:
        raise Untestable("this build of torch has no CUDA", "backend")
