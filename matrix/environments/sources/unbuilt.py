"""A project's dependencies, as far as they can be told without running any of its code."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from matrix.core.digests import digest
from matrix.environments.sources import Dependencies
from matrix.environments.sources.source import Source, read_toml
from matrix.spec.declared import Declared
from matrix.spec.needs import Need

_LISTS = {"dependencies", "optional-dependencies"}


class Unbuilt(Dependencies):
    """uv builds a folder to learn what it needs, unless its pyproject.toml says that and its version."""

    def __init__(self, sources: Iterable[Source]) -> None:
        super().__init__(sources)
        self._whole = Declared.merged(source.declared for source in self.sources)

    @cached_property
    def declared(self) -> Declared:
        return replace(
            self._whole, needs=tuple(need for need in self._whole.needs if not self._is_built(need))
        )

    @cached_property
    def digest(self) -> str:
        whole = Dependencies(self.sources).digest  # the same, so that a qualification's packages serve
        return whole if self.declared == self._whole else digest(whole, "unbuilt")

    @property
    def unread(self) -> list[str]:
        """The folders whose own dependencies are missing for that."""
        left_out = [] if self._whole.is_complete else filter(self._is_built, self._whole.needs)
        return [
            "the project" if os.path.normpath(str(need.path)) == "." else str(need.path)
            for need in left_out
            if not any(self._says_what_it_needs(need, source) for source in self.sources)
        ]

    def _is_built(self, need: Need) -> bool:
        if not need.is_a_folder:
            return False
        about = self._pyproject_of(need).get("project")
        return not about or bool({*_LISTS, "version"} & {*about.get("dynamic", ())})

    def _says_what_it_needs(self, need: Need, source: Source) -> bool:
        document = self._pyproject_of(need)
        is_listed = "project" in document and not _LISTS & {*document["project"].get("dynamic", ())}
        is_its_own = source.path.resolve() == (source.project / str(need.path) / "pyproject.toml").resolve()
        return is_its_own and (is_listed or "poetry" in document.get("tool", {}))

    def _pyproject_of(self, need: Need) -> dict[str, Any]:
        path = self.sources[0].project / str(need.path) / "pyproject.toml"
        return read_toml(path) if path.is_file() else {}
