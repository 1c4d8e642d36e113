"""The code of a scenario that a scan is to read, with what the catalogue knows of torch's names."""

import re
from functools import cache

from matrix.planning.cells import Cell
from matrix.scanning.order import Code, KnownChange
from matrix.spec.conditions import release_of
from matrix.spec.discovery import load_changes


def code_of(cell: Cell, whole_project: bool = True) -> Code:
    project = cell.project
    files = cell.scenario.bundle.files
    if project and whole_project:
        files = {entry.name: entry.content for entry in project.entries if entry.content is not None}
    script = cell.scenario.definition.program.main_file
    code = {name: content for name, content in files.items() if name.endswith(".py") or name == script}
    return Code(code, str(cell.scenario.project.folder) if cell.scenario.project else None, known_changes())


@cache
def known_changes() -> list[KnownChange]:
    definitions = (each.definition for each in load_changes() if not each.name.variant)
    return [
        KnownChange(
            name, next(iter(argument), None), release_of(each.changed_in) or (), each.instead, each.source
        )
        for each in definitions
        if each.changed_in and each.instead
        for name, *argument in (re.findall(r"[^()]+", text) for text in each.api)
    ]
