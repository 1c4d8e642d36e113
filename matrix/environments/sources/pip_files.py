"""A pip requirements file, and a project that has only a setup.py."""

import contextlib
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InputError
from matrix.environments.sources.loosening import loosened
from matrix.environments.sources.source import Files, Source, Target, as_requirements, from_folder, read_toml
from matrix.spec.declared import Declared
from matrix.spec.needs import Need
from matrix.spec.requirements import read_requirements


class RequirementsFile(Source):
    usual_names = tuple(
        f"requirements{ending}" for ending in (".txt", "/requirements.txt", "/base.txt", "/common.txt", ".in")
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return True

    def read(self) -> Declared:
        declared = read_requirements(self.path, self.project)
        folders = (self.project / need.path for need in declared.needs if need.path)
        return replace(declared, pythons=",".join(filter(None, map(_pythons_of, folders))))

    def target_lock(self, target: Target) -> Files:
        return (loosened(target) if any(pin.is_a_folder for pin in target.pins) else {}) | as_requirements(
            target
        )


class SetupScript(Source):
    usual_names = ("setup.py",)
    has_selections = True

    def read(self) -> Declared:
        itself = Need(None, extras=self.selection.extras, path=".", editable=True)
        return Declared((from_folder(itself, self.path.parent, self.project),))


def _pythons_of(folder: Path) -> str | None:
    with contextlib.suppress(InputError):
        return str(read_toml(folder / "pyproject.toml").get("project", {}).get("requires-python", ""))
    return None
