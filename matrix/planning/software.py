"""All that must be on a node for a cell: its torch, its packages and its project."""

from dataclasses import replace
from typing import NamedTuple

from matrix.core import placeholders
from matrix.environments.request import Extra, PackageSet, TorchRequest
from matrix.planning.cells import Cell
from matrix.planning.torches import extras
from matrix.spec.needs import name_in
from matrix.spec.project import Project


class Software(NamedTuple):
    torch: TorchRequest
    packages: PackageSet
    project: Project | None = None
    old_side: "Software | None" = None  # on a target: whose versions it keeps where it can


def software_of(cell: Cell) -> Software:
    old = software_of(replace(cell, torch=cell.torch.old_side)) if cell.torch.old_side else None
    return Software(cell.torch, packages_of(cell), cell.project, old)


def packages_of(cell: Cell) -> PackageSet:
    definition, torch, project = cell.scenario.definition, cell.torch, cell.project
    given = [
        replace(each, spec=placeholders.fill(each.spec, cell.params))
        for each in extras(definition.requires.packages)
    ]
    upgraded = {name_in(spec) for spec in torch.upgrades}
    given = [each for each in given if each.need.name not in upgraded]
    given += [Extra(spec, is_an_upgrade=name_in(spec) not in torch.held_back) for spec in torch.upgrades]
    if real := cell.scenario.project:
        given = [
            replace(each, spec=str(each.need.anchored(real.folder))) if each.need.path else each
            for each in given
        ]
    named = {each.need.name for each in given}
    named |= {need.name for need in torch.dependencies.declared.needs} if torch.dependencies else set()
    own = [Extra(name) for name in definition.program.packages if name not in named]
    return PackageSet(
        (*given, *own),
        torch.dependencies,
        for_a_job=project is not None,
        for_the_catalogue=cell.scenario.built_in,
        project_metadata=project.metadata if project and (torch.dependencies or given) else None,
        has_its_own_torch=torch.project is not None,
        is_a_target=torch.old_side is not None
        and not torch.code
        and (not torch.project or bool(torch.upgrades)),
    )
