"""The other versions that a package has, where the project's own resolution would look for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from matrix.environments import pypi, search
from matrix.environments.cache import Cache
from matrix.environments.request import Site
from matrix.environments.uv import NoSolution
from matrix.spec.needs import Need


@dataclass(frozen=True)
class Versions:
    """uv leaves out what is yanked or not for this Python, and reads no more than an index's list."""

    cache: Cache
    site: Site
    options: Sequence[str]
    need: Need

    def beyond(self, version: str, upward: bool, limit: str = "") -> Iterator[str]:
        """Yield them one by one, the nearest first. `limit` is a specifier."""
        order = f"--resolution={'lowest' if upward else 'highest'}"
        while True:
            last = Version(Version(version).public)
            bound = f"{'>' if upward else '<'}={last},!={last}"  # `>` would pass over its post-releases
            found = self._find(",".join(filter(None, [bound, limit])), order, "--prerelease=disallow")
            if not found or not Need("", bound).admits(found):  # the project's settings may override ours
                return
            yield (version := found)

    def from_the_same_place(self, version: str) -> "Versions":
        """A version that only a folder of links has is private, and an index's namesake a stranger's."""
        only_links = replace(self, options=[*self.options, "--no-index"])
        if self.need.index or "--no-index" in self.site.indexes.flags:
            return self
        if not only_links._find(f"=={version}"):
            return self
        searched = pypi.searched(self.cache, self.site)
        for index in filter(None, (*searched.extra, searched.default)):
            there = replace(self, need=replace(self.need, index=index))
            if there._find(""):  # the first index that has the name owns it
                return self if there._find(f"=={version}") else only_links
        return only_links

    def _find(self, specifier: str, *options: str) -> str | None:
        need = replace(self.need, specifier=specifier)
        try:
            pins = search.resolve_unbiased(
                self.cache, self.site, [need], [*self.options, *options, "--no-deps"]
            )
        except NoSolution:
            return None
        return next((pin.version for pin in pins if pin.name == need.name), None)
