"""Everything that must be true of a step's nodes before its ranks start there."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from matrix.core.errors import InfraError, TransientError, Untestable
from matrix.core.text import listed
from matrix.engine.environments import NodeEnvironments, Provided
from matrix.engine.fork_servers import WarmForkServers
from matrix.engine.gpu_preflight import GpuPreflight, preflight_step
from matrix.engine.once import Once
from matrix.environments import torch_family
from matrix.planning.folders import WorkingFolder, working_folder_of
from matrix.planning.steps import Step
from matrix.rankside.messages import TorchFacts
from matrix.spec.conditions import release_of
from matrix.spec.needs import Need
from matrix.spec.scenario import Scenario
from matrix.store.results import Build
from matrix.supervision.in_driver.share import NodeShare, Placement, Runtime
from matrix.supervision.in_host.host import Host, HostFacts
from matrix.supervision.orders import ForkServer, Interpreter
from matrix.supervision.remote import Remote, all_of
from matrix.supervision.variables import tuning_variables

_COMPILED_IN = ("gloo", "nccl", "mpi", "ucc", "xccl")


class CannotFork(Exception):
    """With the scenario's variables or packages torch does not import. Fresh ranks will show why."""


class NodeSetup:
    def __init__(self, environments: NodeEnvironments, probe: GpuPreflight) -> None:
        self._environments, self._probe = environments, probe
        self._fork_servers, self._once = WarmForkServers(), Once()
        self._tuning = tuning_variables(os.environ)

    async def facts(self, host: Remote[Host], address: str) -> HostFacts:
        return await self._once(host, lambda: host.call(Host.describe, address))

    async def warm_up(self, host: Remote[Host], step: Step) -> None:
        """Start the fork server ahead of need. A failure here will meet the cell itself."""
        with contextlib.suppress(InfraError, Untestable, CannotFork):
            async with self._fork_server(host, step):
                pass

    @contextlib.asynccontextmanager
    async def ready(self, shares: list[NodeShare], step: Step) -> AsyncIterator[Placement]:
        async with contextlib.AsyncExitStack() as stack:
            runtimes = await all_of([self._runtime(share, step, stack) for share in shares])
            yield dict(zip(shares, runtimes, strict=True))

    async def proven_build(self, placement: Placement, step: Step) -> tuple[str, Build]:
        """Return torch's version and build. On CUDA, only once the preflight has passed on these nodes."""
        share, runtime = next(iter(placement.items()))
        provided, torch = (
            await self._environments.provide(share.host, step.software),
            runtime.fork_server.facts,
        )
        if provided.environment.folder and (
            others := torch_family.built_for_another_cuda(provided.versions, torch.cuda)
        ):
            raise Untestable(
                f"your index gave {listed(others)}, which fails beside a torch for CUDA {torch.cuda}. "
                "Give --cuda, or set MATRIX_TORCH_INDEX if that index mirrors PyTorch's"
            )
        extras = (*step.torch.packages, *step.software.packages.extras)
        # The fork server may run on the plain build, while a conda project has chosen another patch.
        own_python = (each["version"] for each in provided.lock.get("conda", ()) if each["name"] == "python")
        build = Build(
            source=provided.environment.source,
            python=next(own_python, torch.python),
            package=provided.lock.get("package") or provided.environment.package,
            cuda=torch.cuda,
            packages=dict(sorted(provided.versions.items())),
            overrides=provided.notes,
            declared_in=_declared_in(step),
            added=[pin.name for pin in map(Need.parse, provided.lock.get("wheels", ())) if pin.name],
            not_installed=_not_installed(provided) if step.torch.dependencies or step.torch.upgrades else {},
            upgraded=[
                str(extra.need.name) for extra in extras if extra.is_an_upgrade and "@" not in extra.spec
            ],
            target_lock=provided.target_lock,
        )
        if step.device == "cuda":
            build = build.model_copy(update=await self._prove(placement, preflight_step(step)))
        versions = {each.fork_server.facts.torch_version for each in placement.values()}
        if len(versions) > 1:
            raise InfraError(f"the nodes have different builds of torch: {', '.join(sorted(versions))}")
        return torch.torch_version, build

    async def working_folder(self, shares: list[NodeShare], scenario: Scenario) -> WorkingFolder:
        if (shell := scenario.shell) is None:
            return working_folder_of(scenario)
        asked = shell.folder, shell.script, scenario.bundle.files[scenario.definition.script]
        seen = [await self._once((s.host, shell), partial(s.host.call, Host.sees, *asked)) for s in shares]
        return working_folder_of(scenario, nodes_see_it=all(seen))

    async def _runtime(self, share: NodeShare, step: Step, stack: contextlib.AsyncExitStack) -> Runtime:
        host = share.host
        python = (await self._environments.environment(host, step.torch)).python
        if step.tools:
            if step.software.packages.declared.conda:  # which may bring them
                python = (await self._environments.provide(host, step.software)).python
            key = (host, step.tools, python)
            if missing := await self._once(key, lambda: host.call(Host.missing_tools, *key[1:])):
                raise Untestable(f"needs {', '.join(missing)} on PATH")
        facts = await self.facts(host, share.address)
        fork_server, interpreter = await stack.enter_async_context(self._fork_server(host, step))
        _check_build(step, fork_server.facts)
        return Runtime(
            interpreter,
            fork_server,
            facts.interface,
            (await self._environments.provide(host, step.software)).project,
        )

    async def _prove(self, placement: Placement, probe: Step) -> dict[str, str | None]:
        plain, cards = {}, []
        for share, runtime in placement.items():
            plain[share] = replace(
                runtime, interpreter=await self._interpreter(share.host, probe), project=None
            )
            cards.append(listed(dict.fromkeys((await self.facts(share.host, share.address)).cards)))
        return await self._probe.prove(probe, plain, cards)

    async def _interpreter(self, host: Remote[Host], step: Step) -> Interpreter:
        request = step.torch
        provided = await self._environments.provide(host, step.software)
        environment, import_path = provided.environment, provided.import_path
        borrowed = environment.folder is None
        if borrowed:  # the user's own PYTHONPATH may be how that interpreter finds its torch
            import_path += tuple(
                map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":")))
            )
        key = (host, "compile cache", request.key)
        compiled = await self._once(key, lambda: host.call(Host.compile_cache, environment, request))
        return Interpreter(
            python=provided.python,
            import_path=import_path,
            env=step.variables,
            tuning=self._tuning,
            borrowed=borrowed,
            compile_cache=compiled,
            bytecode=f"{compiled}/bytecode" if "inherits" in provided.lock else None,
        )

    @contextlib.asynccontextmanager
    async def _fork_server(
        self, host: Remote[Host], step: Step
    ) -> AsyncIterator[tuple[ForkServer, Interpreter]]:
        """Hold the step's fork server. A plain one starts fresh ranks, and serves their rendezvous."""
        own = served = await self._interpreter(host, step)
        if step.fresh:
            served = await self._interpreter(host, replace(step.on_torch_alone(), variables=step.torch.env))
            served = replace(served, only_launches=step.program.starts_own_ranks and step.device != "cuda")
        async with contextlib.AsyncExitStack() as stack:
            try:
                server = await stack.enter_async_context(self._fork_servers.use(host, served, step.preload))
            except InfraError as error:
                if step.fresh or isinstance(error, TransientError):
                    raise
                raise CannotFork from error
            yield server, own


def _not_installed(provided: Provided) -> dict[str, str]:
    """What follows torch and was resolved, but torch's build lacks, or has in another version."""
    pins = map(Need.parse, provided.lock.get("resolved", ()))
    return {
        pin.name: pin.version
        for pin in pins
        if pin.name and pin.version and pin.name != "torch" and torch_family.follows_torch(pin.name)
        if release_of(provided.versions.get(pin.name, "")) != release_of(pin.version)
    }


def _declared_in(step: Step) -> list[str]:
    torch = step.torch
    is_the_projects_own = torch.project and torch.source == "python" and not torch.dependencies
    if is_the_projects_own:
        return [os.path.relpath(os.path.dirname(os.path.dirname(str(torch.location))))]
    return torch.dependencies.names if torch.dependencies else []


def _check_build(step: Step, facts: TorchFacts) -> None:
    request = step.torch
    if request.release and release_of(facts.torch_version) != request.release:
        raise InfraError(
            f"asked for torch {request.version}, but the ranks would import {facts.torch_version}"
        )
    if step.backend in _COMPILED_IN and step.backend not in facts.backends:
        raise Untestable(f"this build of torch has no {step.backend}", "backend")
    if step.device == "cuda" and facts.cuda is None:
        raise Untestable("this build of torch has no CUDA", "backend")
