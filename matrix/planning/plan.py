"""From a command's options to its cells. Every check of the input happens here, before anything starts."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from matrix.core.errors import InputError
from matrix.core.text import listed
from matrix.environments.request import TorchRequest
from matrix.planning.cells import Cell, plan_cells
from matrix.planning.dependencies import Reader, on_a_python_that_they_admit
from matrix.planning.extra_axes import extra_axes_of
from matrix.planning.overrides import with_overrides
from matrix.planning.pythons import is_free
from matrix.planning.sides import Sides
from matrix.planning.torches import TorchResolver
from matrix.planning.writers import named_writers
from matrix.spec import axes, commits, discovery, flags
from matrix.spec.axes import Backend, TorchEntry
from matrix.spec.config import known_backends, load_options
from matrix.spec.handoff import WRITER
from matrix.spec.options import Given, Options
from matrix.spec.scenario import Scenario
from matrix.spec.waivers import Waiver, load_waivers

_WORLD_SIZE_ON_EACH_NODE = re.compile(r"nproc.per.node[ =]+\{world_size\}")


@dataclass(frozen=True)
class Plan:
    given: Given
    options: Options
    scenarios: list[Scenario]
    torches: dict[TorchRequest, str]  # each with what to give --torch to get it again
    backends: list[Backend]
    cells: list[Cell]
    waivers: list[Waiver]
    remarks: Sequence[str] = ()  # on what was asked for, and is not in it

    @property
    def targets(self) -> list[str]:
        """Their labels, the oldest first. The old side is the torch before them."""
        return [torch.label for torch in self.torches][1:] if self.options.from_ else []

    def against(self, target: str, cells: Sequence[Cell]) -> "Plan":
        """The plan of the old side and that target alone, with their share of these cells."""
        others = set(self.targets) - {target}
        torches = {torch: entry for torch, entry in self.torches.items() if torch.label not in others}
        own = [cell for cell in cells if others.isdisjoint(torch.label for torch in cell.torches)]
        if not others:
            return replace(self, cells=own)
        given = self.given | {"to": [*torches.values()][1:]}
        named = {entry.label: entry for entry in self.options.torch}
        entries = tuple(named.get(label) or TorchEntry(label=label) for label in torches.values())
        options = self.options.model_copy(update={"to": tuple(given["to"]), "torch": entries})
        return replace(self, given=given, options=options, torches=torches, cells=own)


def make_plan(
    given: Given, *, online: bool, pinned: Mapping[str, str] | None = None, runs_builds: bool = True
) -> Plan:
    """`online`: whether an index may be asked. `pinned`: label to version, from the run being resumed."""
    options = _with_scripts_as_jobs(flags.with_a_command(load_options(given)))
    scenarios = with_overrides(
        _jobs_and_catalogue(options) if options.relevant else _chosen(options), options
    )
    resolver = TorchResolver(options.source, online, pinned, options.cuda)
    reader = Reader(options, runs_builds)
    sides = Sides(options, scenarios, resolver, reader, online) if options.from_ else None
    torches = _resolve_torches(options, resolver, sides)

    def as_met_by(scenario: Scenario, builds: Sequence[TorchRequest]) -> list[TorchRequest]:
        """Give the builds the scenario's own packages, and a Python that those admit."""
        met = {each.label: each for each in sides.of(scenario)} if sides else {}
        named = None if {each.label for each in builds} <= met.keys() else reader.named(scenario)
        return [
            met.get(t.label) or on_a_python_that_they_admit(replace(t, dependencies=named)) for t in builds
        ]

    backends = options.backends or [known_backends()[name] for name in axes.DEFAULT_BACKENDS]
    sizes = options.world_sizes or axes.DEFAULT_WORLD_SIZES
    extra = {each: extra_axes_of(each, options, resolver, torches, backends) for each in scenarios}
    params, writers = _params(options), []
    # --param speaks of the jobs then. It would leave out the whole catalogue, and that must not look like go.
    added = [each for each in scenarios if options.relevant and each.built_in]
    scenarios = [each for each in scenarios if not (options.relevant and each.built_in)]
    if WRITER in params and any(each.definition.handoff for each in scenarios):
        writers = named_writers(params.pop(WRITER), torches, resolver)
        scenarios = [each for each in scenarios if each.definition.handoff]
    places = list(torches), backends, sizes, options.nodes
    targets = {each.label for each in sides.builds[1:]} if sides else set()
    cells = plan_cells(scenarios, *places, params, extra, options, writers, as_met_by, targets)
    cells += plan_cells(added, *places, {}, extra, options, targets=targets)
    chosen = list(dict.fromkeys(cell.scenario for cell in cells))
    reader.check_that_the_selection_was_used()
    for scenario in chosen:
        _check_files(scenario)
        _check_needs(scenario, as_met_by(scenario, list(torches)))
        if (options.nodes or 1) > 1 and _WORLD_SIZE_ON_EACH_NODE.search(scenario.definition.program.target):
            raise InputError("across nodes, give --nproc-per-node {local_world_size}, and not {world_size}")
    if more := {torch for scenario in chosen for torch in extra[scenario].torches}:
        torches = {torch: torch.label for torch in sorted({*torches, *more}, key=lambda t: t.release or ())}
    used = {each.name: each for each in [*backends, *(b for s in chosen for b in extra[s].backends)]}
    passed_over = listed(each.label for each in sides.passed_over) if sides else ""
    remarks = [f"left out, as no newer than the old side: {passed_over}"] if passed_over else []
    waivers = load_waivers(options.waivers)
    return Plan(given, options, chosen, torches, list(used.values()), cells, waivers, remarks)


def _chosen(options: Options) -> list[Scenario]:
    selectors = options.scenarios or ([] if options.from_ is None or flags.program(options) else ["*"])
    scenarios = discovery.select(selectors, options.tags, options)
    scenarios = [each for each in scenarios if not set(options.skip_tags) & set(each.definition.tags)]
    if not scenarios:
        raise InputError("--skip-tag leaves no scenario")
    return scenarios


def _jobs_and_catalogue(options: Options) -> list[Scenario]:
    """Tags, and any entries that are named, narrow the catalogue alone."""
    if options.backends and all(backend.is_stand_in for backend in options.backends):
        raise InputError("--relevant needs another backend: the stand-in says nothing of the catalogue")
    is_named = options.scenarios or flags.program(options)
    chosen = discovery.select(options.scenarios, [], options) if is_named else []
    jobs, named = [each for each in chosen if not each.built_in], {e.name for e in chosen if e.built_in}
    if not jobs:
        raise InputError(
            "--relevant needs a job of your own: a script, a scenario folder, a command, --module or --pytest"
        )
    catalogue = [
        each
        for each in discovery.select(["*"], options.tags, Options(no_variants=options.no_variants))
        if (not named or each.name in named) and not set(options.skip_tags) & set(each.definition.tags)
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
    if project is None:
        return
    ignored, target = project.ignored, os.path.normpath(definition.program.target)  # reading checks its size
    if hidden := next((name for name in ignored if f"{target}/".startswith(f"{name}/")), None):
        raise InputError(
            f"{project.folder}: a .gitignore leaves {hidden} out of the copy; give --link {hidden}"
        )
    has_packages = definition.requires.packages or {"PATH", "PYTHONPATH"} & {*definition.env}
    if not has_packages and not any(
        torch.dependencies or torch.packages or torch.env or torch.source == "python" for torch in torches
    ):
        if lack := definition.program.foreign_need(project.folder):
            raise InputError(f"{lack}. If a package brings it, name that with --package or -r")


def _with_scripts_as_jobs(options: Options) -> Options:
    """A script that is to run in the project's environment runs in the project's copy too."""
    is_the_projects = any(commits.is_a_state(each or "") for each in (options.from_, *options.to))
    scripts = [each for each in options.scenarios if each.endswith(".py") and os.path.isfile(each)]
    if is_the_projects and scripts and not any(os.path.relpath(each).startswith("../") for each in scripts):
        return options.model_copy(update={"project": options.project or "."})
    return options


def _resolve_torches(
    options: Options, resolver: TorchResolver, sides: Sides | None
) -> dict[TorchRequest, str]:
    if sides:
        return dict(zip(sides.builds, sides.entries, strict=True))
    entries = options.torch or tuple(TorchEntry(label=label) for label in axes.DEFAULT_TORCH)
    found = (
        replace(t, python_version=options.python) if is_free(t) else t for t in resolver.resolve(entries)
    )
    return {request: request.label for request in found}


def _params(options: Options) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for item in options.param:
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--param: '{item}' is not NAME=VALUE")
        wanted.setdefault(name.strip(), []).append(values.strip())
    return wanted
