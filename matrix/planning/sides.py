"""The sides of an upgrade: for each its torch, its Python, and what the user's own scenarios get."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.text import listed
from matrix.environments import existing, releases, torch_family
from matrix.environments.request import Extra, TorchRequest
from matrix.environments.sources import SOURCES, Dependencies, discovery
from matrix.planning import pythons
from matrix.planning.dependencies import Reader
from matrix.planning.own_torch import ASK_FOR_IT, fresh_torch
from matrix.planning.torches import TorchResolver
from matrix.spec import commits, jobs
from matrix.spec.axes import TorchEntry
from matrix.spec.conditions import dotted, is_prerelease, release_of
from matrix.spec.needs import Need
from matrix.spec.options import Options
from matrix.spec.project import Project
from matrix.spec.scenario import Scenario


class Sides:
    """The old side, and then the targets from the oldest to the newest. All targets share that old side."""

    def __init__(
        self,
        options: Options,
        scenarios: Sequence[Scenario],
        resolver: TorchResolver,
        reader: Reader,
        online: bool,
    ) -> None:
        self._options, self._resolver, self._reader, self._online = options, resolver, reader, online
        self._own = [each for each in scenarios if not each.built_in]
        self._states = [entry.label if _is_a_state(entry) else None for entry in options.torch]
        # What is installed says nothing of a commit, and both sides must be read in the same way.
        self._may_be_installed = not any(each and each.startswith(commits.GIT) for each in self._states)
        self._here, self._is_fresh = Project(Path.cwd().resolve(), ()), False
        old = self._old_side(options.torch[0])
        targets, self.passed_over = self._targets(old) if options.to else ([old], [])
        self._check(old, targets)
        if not targets:
            raise InputError(
                f"--to: nothing in {', '.join(options.to)} is newer than the old side's torch {old.version}; "
                "to go back, name the releases with commas"
            )
        self._plain = [old, *(self._upgraded(each, old) for each in targets)]
        self.entries = [each.label for each in (old, *targets)]  # what to give --torch for each
        first = next((each for each in self._own if each.project), next(iter(self._own), None))
        # The catalogue runs on the Python of the user's job.
        self.builds = [
            replace(each, dependencies=None, upgrades=(), old_side=None) for each in self.of(first)
        ]

    def of(self, scenario: Scenario | None) -> list[TorchRequest]:
        """The sides as that scenario meets them."""
        if scenario and scenario.built_in:
            return self.builds
        files = [self._files(scenario, each) for each in self._plain]
        old, *targets = self._on_one_python(scenario, files)
        if scenario is None:
            return [old, *targets]
        old = replace(old, dependencies=files[0])
        return [old, *(self._with(own, t, old, scenario) for t, own in zip(targets, files[1:], strict=True))]

    def _with(
        self, files: Dependencies | None, target: TorchRequest, old: TorchRequest, scenario: Scenario
    ) -> TorchRequest:
        # An interpreter's packages go to a target that has none of its own, and limit what --upgrade moves.
        if target.source == "python" and target.upgrades:
            files = self._reader.installed(str(target.location), self._project(scenario).folder, files)
        elif old.source == "python" and target.source != "python" and not target.project:
            files = self._reader.installed(str(old.location), self._project(scenario).folder, files)
        has_some = files or target.upgrades or any(self._states)
        return replace(target, dependencies=files, old_side=old if has_some else None)

    def _project(self, scenario: Scenario | None) -> Project:
        return (scenario and scenario.project) or self._here

    def _files(self, scenario: Scenario | None, side: TorchRequest) -> Dependencies | None:
        """A release gets the files of the side that is the project, or else those that it has now."""
        state = side.project or next(filter(None, self._states), None)
        if scenario and scenario.requirements:
            return self._reader.named(scenario, side.project or self._states[0])
        is_installed = side.source == "python" or (self._plain[0].source == "python" and not side.project)
        if is_installed or (scenario and not scenario.project):
            return None
        is_bare = (
            scenario and scenario.origin == jobs.COMMAND_LINE and not scenario.definition.requires.packages
        )
        return self._reader.found(self._project(scenario), state, False) if state or is_bare else None

    def _old_side(self, entry: TorchEntry) -> TorchRequest:
        found = self._named_by("--from", entry)
        if len(found) != 1:
            raise InputError(f"--from: '{entry.label}' is {len(found)} releases; name one")
        return found[0]

    def _targets(self, old: TorchRequest) -> tuple[list[TorchRequest], list[TorchRequest]]:
        """Return them, and the releases of a range that are no upgrade, and so must not be recommended."""
        named, passed_over = list[TorchRequest](), list[TorchRequest]()
        for entry in self._options.torch[1:]:
            found = self._named_by("--to", entry)
            for each in found:
                moves_on = _age(each) >= _age(old) if self._options.upgrade else _age(each) > _age(old)
                (named if moves_on or len(found) == 1 else passed_over).append(each)
        builds: dict[TorchRequest, TorchRequest] = {}
        for each in named:  # as 2.13 is 2.13.0
            builds.setdefault(replace(each, label=""), each)
        labels = [each.label for each in builds.values()]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise InputError(f"--to: the label '{twice[0]}' stands for two different builds")
        left = (each for each in dict.fromkeys(passed_over) if replace(each, label="") not in builds)
        return sorted(builds.values(), key=_age), sorted(left, key=_age)

    def _named_by(self, flag: str, entry: TorchEntry) -> list[TorchRequest]:
        if not _is_a_state(entry):
            return self._resolver.resolve([entry])
        with_files: list[Scenario | None] = [each for each in self._own if each.project or each.requirements]
        sides = {self._projects_own(entry.label, each): each for each in with_files or [None]}
        if len(sides) > 1:
            versions = listed(f"{each.name} has {side.version}" for side, each in sides.items() if each)
            raise InputError(f"{flag} {entry.label}: the jobs have different builds of torch: {versions}")
        return list(sides)

    def _projects_own(self, state: str, scenario: Scenario | None) -> TorchRequest:
        project = self._project(scenario)
        files = scenario and self._reader.named(scenario, state)
        files = files or self._reader.found(project, state, self._may_be_installed)
        if files is None:
            names = dict.fromkeys(name for kind in SOURCES for name in kind.usual_names[:1])
            where = f"{project.folder}{'' if state == commits.NOW else f' at {state}'}"
            raise InputError(
                f"{where} has none of {listed(names)} with a torch; name a file with -r, or {ASK_FOR_IT}"
            )
        declared = files.declared
        if declared.interpreter:
            (side,) = self._resolver.resolve([TorchEntry(label=state, python=declared.interpreter)])
            return replace(side, project=state)
        there = commits.project_at(project, state)
        asked = (
            self._options.python
            or declared.python
            or discovery.python_asked_by(there.folder, self._may_be_installed)
        )
        admitted = pythons.admitted_by(declared.pythons, listed(files.names)) or releases.PYTHONS
        need = declared.torch_on(asked or admitted[0])
        version = need and need.version
        if not version and declared.is_complete:
            raise InputError(f"{files.sources[0].without_torch()}; or else {ASK_FOR_IT}")
        if not version:
            self._is_fresh = self._is_fresh or not need or need.admits(dotted(releases.KNOWN[-1]))
            version = fresh_torch(files, there, asked or admitted[0], self._online)
        if is_prerelease(version) or not (release := release_of(version)):
            raise InputError(f"{listed(files.names)} has torch {version}, which is no release; {ASK_FOR_IT}")
        (side,) = self._resolver.resolve([TorchEntry(label=state, version=dotted(release))])
        tag = version.partition("+")[2]
        return replace(side, project=state, cuda_preferred=tag if tag.startswith("cu") else None)

    def _check(self, old: TorchRequest, targets: list[TorchRequest]) -> None:
        for target in (targets or self.passed_over[-1:]) if self._is_fresh else ():
            if not target.project and (old.release or ()) >= (target.release or releases.KNOWN[-1]):
                raise InputError(
                    f"the project does not pin torch, and has no environment with one. A fresh install would "
                    f"give torch {old.version}, from which {target.version} is no upgrade; {ASK_FOR_IT}"
                )
        for side in (each for each in (old, *targets) if each.source == "python" and self._options.python):
            has = existing.describe_interpreter(Path(str(side.location))).python
            if not f"{has}.".startswith(f"{self._options.python}."):
                raise InputError(f"--python {self._options.python}: {side.location} is Python {has}")

    def _upgraded(self, target: TorchRequest, old: TorchRequest) -> TorchRequest:
        """Add what --upgrade names. A library that torch loads by its path goes into the build itself."""
        needs = {spec: Need.parse(spec) for spec in self._options.upgrade}
        libraries = [spec for spec, need in needs.items() if torch_family.is_a_cuda_library(need.name)]
        if len(libraries) < len(needs) and not self._own:
            raise InputError("--upgrade needs a job or a scenario of your own: the catalogue uses only torch")
        label = "+".join([target.label, *(str(need.name) for need in needs.values())])
        return replace(
            target,
            label=f"{label}#2" if label == old.label else label,  # both sides need cells of their own
            packages=(*target.packages, *(Extra(spec, is_an_upgrade=True) for spec in libraries)),
            upgrades=tuple(spec for spec in needs if spec not in libraries),
            cuda_preferred=target.cuda_preferred or old.cuda_preferred,
        )

    def _on_one_python(
        self, scenario: Scenario | None, files: list[Dependencies | None]
    ) -> list[TorchRequest]:
        sides = list(self._plain)
        if self._options.python:
            return [
                replace(s, python_version=self._options.python) if pythons.is_free(s) else s for s in sides
            ]
        wishes = {side: self._wish(scenario, side, own) for side, own in zip(sides, files, strict=True)}
        # Two states of a project may each ask for their own.
        old = sides[0]
        apart = [s for s in sides if old.project and s.project and wishes[s][:2] != wishes[old][:2]]
        moved: dict[TorchRequest, TorchRequest] = {}
        for group in [[side for side in sides if side not in apart], *([side] for side in apart)]:
            if wish := next((wishes[side] for side in group if wishes[side][2]), None):
                moved |= zip(group, pythons.on_their_python(group, *wish), strict=True)
        return [moved.get(side, side) for side in sides]

    def _wish(
        self, scenario: Scenario | None, side: TorchRequest, files: Dependencies | None
    ) -> tuple[str | None, str, str]:
        """The Python that a side asks for, those that it admits, and who says so."""
        if side.source == "python":
            return existing.describe_interpreter(Path(str(side.location))).python, "", str(side.location)
        if files is None:
            return None, "", ""
        declared, folder = files.declared, commits.project_at(self._project(scenario), side.project).folder
        asked = discovery.python_asked_by(folder, self._may_be_installed)
        admitted, names = pythons.admitted_by(declared.pythons, listed(files.names)), listed(files.names)
        asked = declared.python or (asked if asked and releases.minor_of(asked) in admitted else None)
        # A lock may have another torch for another Python.
        pins = {
            python: declared.torch_on(python) for python in admitted if declared.is_complete and side.project
        }
        others = (
            python for python, pin in pins.items() if release_of(pin and pin.version or "") != side.release
        )
        return (
            asked,
            ",".join(filter(None, [declared.pythons, *(f"!={python}.*" for python in others)])),
            names,
        )


def _age(torch: TorchRequest) -> tuple[bool, tuple[int, ...], bool]:
    """An index's newest, which could not be looked up, comes last."""
    return torch.release is None, torch.release or (), not torch.is_prerelease


def _is_a_state(entry: TorchEntry) -> bool:
    """A label of the config wins."""
    return entry.model_fields_set == {"label"} and commits.is_a_state(entry.label)
