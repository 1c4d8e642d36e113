"""The code of a scenario that a scan is to read, with what the catalogue knows of torch's names."""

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
    known = []
    for change in (each.definition for each in load_changes() if not each.name.variant):
        about = (
            release_of(change.changed_in or "") or (),
            change.instead or "",
            change.source,
            change.handled_by,
        )
        for name, _, argument in (text.removesuffix(")").partition("(") for text in change.api):
            known.append(KnownChange(name, argument or None, *about))
    return known
