"""The sources of a project's environment. A new format is one class, and its place in SOURCES."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from matrix.core.digests import digest
from matrix.environments.sources.conda_files import CondaList, EnvironmentFile
from matrix.environments.sources.installed import InstalledEnvironment
from matrix.environments.sources.pip_files import RequirementsFile, SetupScript
from matrix.environments.sources.poetry import PoetryLock, PoetryProject
from matrix.environments.sources.pylock import Pylock
from matrix.environments.sources.pyproject import Pyproject
from matrix.environments.sources.source import Selection, Source
from matrix.environments.sources.uv_lock import UvLock
from matrix.spec.declared import Declared

# In the order in which a project is searched.
SOURCES: tuple[type[Source], ...] = (
    UvLock,
    Pylock,
    PoetryLock,
    InstalledEnvironment,
    EnvironmentFile,
    CondaList,
    RequirementsFile,
    Pyproject,
    PoetryProject,
    SetupScript,
)
# Any name will do for these, so they are asked last.
_BY_CONTENT = {EnvironmentFile: 1, CondaList: 1, RequirementsFile: 2}


def read(path: Path, project: Path, selection: Selection) -> Source:
    kinds = sorted(SOURCES, key=lambda kind: _BY_CONTENT.get(kind, 0))
    return next(kind for kind in kinds if kind.recognises(path))(path, project, selection)


class Dependencies:
    """The sources of one scenario, taken together."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = tuple(sources)

    @cached_property
    def declared(self) -> Declared:
        return Declared.merged(source.declared for source in self.sources)

    @cached_property
    def digest(self) -> str:
        return digest([(type(source).__name__, source.contents) for source in self.sources])

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dependencies) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)
