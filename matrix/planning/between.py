"""An environment between the two sides of a job: the old side, with some of the moves."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from matrix.environments.releases import minor_of
from matrix.environments.request import TorchRequest
from matrix.environments.sources import Dependencies
from matrix.planning import pythons
from matrix.planning.dependencies import Reader
from matrix.planning.moves import Ran, tool_settings
from matrix.planning.software import packages_of
from matrix.spec.needs import Need
from matrix.store.decisions import CODE, PYTHON, TORCH, Move


def asked_of(old: Ran, target: Ran, moves: Sequence[Move]) -> list[str]:
    """Name the moves that the user asked for. The resolver made the others, to admit those."""
    torch, names = target.cell.torch, [each.name for each in moves]
    asked = {TORCH, CODE, *(Need.parse(spec).name for spec in torch.upgrades)}
    is_another = old.state != target.state or old.cell.torch.dependencies != torch.dependencies
    has_its_own_files = torch.project and is_another and torch.source != "python"
    return names if has_its_own_files else [name for name in names if name in asked] or names


def between(old: Ran, target: Ran, moves: Sequence[Move], asked: Collection[str]) -> TorchRequest:
    """It has the target's label, so that waivers and checkpoints treat it as they treat the target."""
    names = {each.name for each in moves}
    packages = [each for each in moves if each.name not in (TORCH, PYTHON, CODE)]
    wanted = [each for each in packages if each.name in asked]
    # A name may be private, so each side's packages are looked for only where that side looks.
    is_tied = _indexes(old) != _indexes(target)
    # No pin can remove a package, so then we start from the target's files and hold the others back.
    if any(each.to is None for each in wanted) or (is_tied and (wanted or CODE in asked)):
        files, pins = target, [_pin(old, m.name) for m in packages if m.name not in asked and m.from_]
    else:
        files, pins = old, [_pin(target, each.name) for each in wanted]
    code = files if is_tied or CODE not in names else target if CODE in asked else old
    build = target if TORCH in asked else old
    return replace(
        _on_python(build.cell.torch, build, target if PYTHON in asked else old),
        label=target.cell.torch.label,
        project=files.cell.torch.project if files is build or TORCH not in names else None,
        dependencies=with_what_is_installed(files),
        upgrades=tuple(pins),
        old_side=old.cell.torch,
        code=code.state,
    )


def with_what_is_installed(side: Ran) -> Dependencies | None:
    """Its files. An interpreter's packages count among them once one of those is to move."""
    torch, project = side.cell.torch, side.cell.scenario.project
    if torch.source != "python" or (torch.dependencies and torch.dependencies.declared.interpreter):
        return torch.dependencies
    folder = project.folder if project else Path.cwd()
    return Reader(side.cell.options).installed(str(torch.location), folder, torch.dependencies)


def _indexes(side: Ran) -> tuple[object, ...]:
    settings = tool_settings(side.cell.project).get("uv", {})
    places = {key: value for key, value in settings.items() if key == "sources" or "index" in key}
    return packages_of(side.cell).declared.indexes, places


def _pin(side: Ran, name: str) -> str:
    """Ask for the very package that this side has, from where it has it."""
    version, needs = side.build.packages[name], side.needs_of(name)
    need = next((each for each in needs if each.holds_on(side.build.python)), Need(name))
    return replace(need, specifier="" if need.url or need.path else f"=={version}", marker="").pin


def _on_python(torch: TorchRequest, build: Ran, python: Ran) -> TorchRequest:
    """A torch with no build for that Python brings its own along."""
    minor = minor_of(python.build.python)
    if minor == minor_of(build.build.python) or torch.source in ("python", "wheel"):
        return torch
    return replace(torch, python_version=minor) if minor in pythons.offered(torch, anywhere=True) else torch
