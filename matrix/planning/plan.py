"""From a command's options to its cells. Every check of the input happens here, before anything starts."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from matrix.core.errors import InputError
from matrix.environments import pypi
from matrix.environments.request import TorchRequest
from matrix.planning.cells import Cell, plan_cells
from matrix.planning.extra_axes import extra_axes_of
from matrix.planning.overrides import with_overrides
from matrix.planning.torches import TorchResolver
from matrix.planning.writers import named_writers
from matrix.spec import config as configs
from matrix.spec import discovery
from matrix.spec.config import Backend, Config, TorchEntry
from matrix.spec.discovery import ScenarioFlags
from matrix.spec.handoff import WRITER
from matrix.spec.options import Options
from matrix.spec.scenario import Scenario

_WORLD_SIZE_ON_EACH_NODE = re.compile(r"nproc.per.node[ =]+\{world_size\}")


@dataclass(frozen=True)
class Plan:
    options: Options
    config: Config
    scenarios: list[Scenario]
    torches: dict[TorchRequest, str]  # each with what to give --torch to get it again
    backends: list[Backend]
    cells: list[Cell]


def make_plan(options: Options, *, online: bool, pinned: Mapping[str, str] | None = None) -> Plan:
    """`online`: whether an index may be asked. `pinned`: label to version, from the run being resumed."""
    config = _read_config(options)
    scenarios = _select_scenarios(config, options)
    resolver = TorchResolver(config.source, online, pinned, config.cuda)
    torches = _resolve_torches(config, resolver, is_upgrade=options.from_ is not None)
    backends = config.backends or [
        configs.known_backends(Config())[name] for name in configs.DEFAULT_BACKENDS
    ]
    sizes = config.world_sizes or configs.DEFAULT_WORLD_SIZES
    brought = {each: extra_axes_of(each, config, resolver, torches, backends) for each in scenarios}
    params, writers = _params(options), []
    # --param speaks of the jobs then. It would leave out the whole catalogue, and that must not look like go.
    added = [each for each in scenarios if options.relevant and each.built_in]
    scenarios = [each for each in scenarios if not (options.relevant and each.built_in)]
    if WRITER in params and any(each.definition.handoff for each in scenarios):
        writers = named_writers(params.pop(WRITER), torches, resolver)
        scenarios = [each for each in scenarios if each.definition.handoff]
    axes = list(torches), backends, sizes, config.nodes
    cells = plan_cells(scenarios, *axes, params, brought, config, writers)
    cells += plan_cells(added, *axes, {}, brought, config)
    chosen = list(dict.fromkeys(cell.scenario for cell in cells))
    for scenario in chosen:
        _check_files(scenario)
        _check_needs(scenario, torches)
        if (config.nodes or 1) > 1 and _WORLD_SIZE_ON_EACH_NODE.search(scenario.definition.program.target):
            raise InputError("across nodes, give --nproc-per-node {local_world_size}, and not {world_size}")
    if more := {torch for scenario in chosen for torch in brought[scenario].torches}:
        torches = {torch: torch.label for torch in sorted({*torches, *more}, key=lambda t: t.release or ())}
    used = {each.name: each for each in [*backends, *(b for s in chosen for b in brought[s].backends)]}
    return Plan(options, config, chosen, torches, list(used.values()), cells)


def _read_config(options: Options) -> Config:
    flags = {name: value for name, value in options.given().items() if name in Config.model_fields}
    if options.from_ is not None:
        flags["torch"] = [{"label": options.from_}, {"label": options.to}]
    return configs.load_config(
        None if options.config is None else Path(os.path.expanduser(options.config)), flags
    )


def _select_scenarios(config: Config, options: Options) -> list[Scenario]:
    keys = ScenarioFlags.among(options)
    if options.relevant:
        return with_overrides(_jobs_and_catalogue(config, keys, not options.no_variants), config)
    selectors = config.scenarios or ([] if options.from_ is None or keys.program else ["*"])
    scenarios = discovery.select(selectors, config.tags, keys, not options.no_variants)
    scenarios = [each for each in scenarios if not set(config.skip_tags) & set(each.definition.tags)]
    if not scenarios:
        raise InputError("--skip-tag leaves no scenario")
    return with_overrides(scenarios, config)


def _jobs_and_catalogue(config: Config, keys: ScenarioFlags, variants: bool) -> list[Scenario]:
    """Tags, and any entries that are named, narrow the catalogue alone."""
    given = config.scenarios or keys.program
    chosen = discovery.select(config.scenarios or [], [], keys, variants) if given else []
    jobs, named = [each for each in chosen if not each.built_in], {e.name for e in chosen if e.built_in}
    if not jobs:
        raise InputError(
            "--relevant needs a job of your own: a script, a scenario folder, --command, --module or --pytest"
        )
    catalogue = [
        each
        for each in discovery.select(["*"], config.tags, ScenarioFlags(), variants)
        if (not named or each.name in named) and not set(config.skip_tags) & set(each.definition.tags)
    ]
    if not catalogue:
        raise InputError("those names and tags leave nothing of the catalogue for --relevant")
    if taken := {each.name.family for each in jobs} & {each.name.family for each in catalogue}:
        raise InputError(f"the catalogue has a '{min(taken)}' too; give your job another name")
    return [*jobs, *catalogue]


def _check_files(scenario: Scenario) -> None:
    files, script = scenario.bundle.files, scenario.definition.program.main_file  # reading checks their size
    if script and script not in files:
        raise InputError(f"{scenario.origin}: script: '{script}' is not among its files")


def _check_needs(scenario: Scenario, torches: Collection[TorchRequest]) -> None:
    definition, project = scenario.definition, scenario.project
    if scenario.expectations:
        scenario.expectations.table  # noqa: B018 - reading checks it
    if scenario.requirements:
        pypi.check_syntax(scenario.requirements)
    if project is None:
        return
    ignored, target = project.ignored, os.path.normpath(definition.program.target)  # reading checks its size
    if hidden := next((name for name in ignored if f"{target}/".startswith(f"{name}/")), None):
        raise InputError(
            f"{project.folder}: a .gitignore leaves {hidden} out of the copy; give --link {hidden}"
        )
    brought_along = (
        definition.requires.packages or scenario.requirements or {"PATH", "PYTHONPATH"} & {*definition.env}
    )
    if not brought_along and not any(
        torch.packages or torch.env or torch.source == "python" for torch in torches
    ):
        if lack := definition.program.foreign_need(project.folder):
            raise InputError(f"{lack}. If a package brings it, name that with --package or -r")


def _resolve_torches(config: Config, resolver: TorchResolver, is_upgrade: bool) -> dict[TorchRequest, str]:
    entries = config.torch or tuple(TorchEntry(label=label) for label in configs.DEFAULT_TORCH)
    if is_upgrade:
        return _two_sides(resolver, entries)
    return {request: request.label for request in resolver.resolve(entries)}


def _two_sides(resolver: TorchResolver, entries: tuple[TorchEntry, ...]) -> dict[TorchRequest, str]:
    sides = []
    for flag, entry in zip(("--from", "--to"), entries, strict=True):
        found = resolver.resolve([entry])
        if len(found) != 1:
            raise InputError(f"{flag}: '{entry.label}' is {len(found)} releases; name one")
        sides.append(found[0])
    before, after = sides
    # Against itself, a torch needs a second label so that both sides have cells of their own.
    label = f"{after.label}#2" if after.label == before.label else after.label
    return {before: before.label, replace(after, label=label): after.label}


def _params(options: Options) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for item in options.param:
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--param: '{item}' is not NAME=VALUE")
        wanted.setdefault(name.strip(), []).append(values.strip())
    return wanted
