"""Reading the files that say which packages a scenario gets."""

import functools
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.text import listed
from matrix.environments import sources
from matrix.environments.request import TorchRequest
from matrix.environments.sources import Dependencies, discovery
from matrix.environments.sources.source import Selection, Source
from matrix.environments.sources.unbuilt import Unbuilt
from matrix.planning import pythons
from matrix.spec.commits import project_at
from matrix.spec.options import Options
from matrix.spec.project import Project
from matrix.spec.scenario import Scenario


class Reader:
    """Reads each file once. A `state` is `project` or `git:REF`; None is as it is now."""

    def __init__(self, options: Options, runs_builds: bool = True) -> None:
        self._together = Dependencies if runs_builds else Unbuilt
        self._selection, self._was_of_use = Selection(options.extra, options.group), False
        self._read = functools.cache(sources.read)
        self._find = functools.cache(discovery.source_of)

    def named(self, scenario: Scenario, state: str | None = None) -> Dependencies | None:
        """Those that the scenario names."""
        root = (
            scenario.project.folder
            if scenario.project
            else (Path() if scenario.shell else scenario.bundle.folder).resolve()
        )
        there = project_at(scenario.project, state).folder if scenario.project else root
        paths = [path.parent.resolve() / path.name for path in scenario.requirements]
        paths = [there / path.relative_to(root) if path.is_relative_to(root) else path for path in paths]
        return self._noted([self._read(path, there, self._selection) for path in paths])

    def found(self, project: Project, state: str | None, may_be_installed: bool) -> Dependencies | None:
        """Those that the project has, unasked."""
        whole = replace(self._selection, is_whole=True)
        source = self._find(project_at(project, state).folder, whole, may_be_installed)
        return self._noted([source] if source else [])

    def installed(self, python: str, project: Path, beside: Dependencies | None) -> Dependencies:
        return self._together(
            [*(beside.sources if beside else ()), self._read(Path(python), project, Selection())]
        )

    def check_that_the_selection_was_used(self) -> None:
        if self._selection != Selection() and not self._was_of_use:
            raise InputError(
                "--extra and --group choose parts of a pyproject.toml or of its lock, and none is in use"
            )

    def _noted(self, found: list[Source]) -> Dependencies | None:
        self._was_of_use |= any(source.has_selections for source in found)
        return self._together(found) if found else None


def on_a_python_that_they_admit(torch: TorchRequest) -> TorchRequest:
    """Outside an upgrade, a torch keeps its usual Python unless the files rule that out."""
    files = torch.dependencies
    if not (files and (files.declared.pythons or files.declared.python)):
        return torch
    return pythons.on_their_python(
        [torch], files.declared.python, files.declared.pythons, listed(files.names)
    )[0]
