"""The smallest change to a project's requirements that admits one release of torch.

uv resolves against that release's own metadata, and keeps each version that it is told to prefer. The
requirements are tried as written, then with their pins as lower bounds, and then without upper bounds.
What must rise takes the lowest version that fits.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from matrix.core.errors import InfraError
from matrix.core.url_secrets import with_login
from matrix.environments import project_sources, search, torch_family
from matrix.environments.cache import Cache
from matrix.environments.request import Site
from matrix.environments.uv import NoSolution
from matrix.spec.conditions import Release
from matrix.spec.declared import Declared
from matrix.spec.needs import Need

Loosening = Callable[[Need], Need]
_TORCH = Need("torch")


@dataclass(frozen=True)
class Fitting:
    cache: Cache
    site: Site  # its project is a scratch copy
    options: Sequence[str]
    declared: Declared
    firm: Sequence[Need]  # these never yield, and replace what is declared of the same names
    limits: Sequence[Need]  # constraints that never yield
    preferred: Sequence[Need]  # the first of each name counts
    torch: Need | None  # None: no index has this build
    release: Release
    is_its_own_torch: bool
    private: Sequence[Need] = ()  # a private conda channel supplies them, so no index is asked

    def pins(self) -> list[Need]:
        """Return every pin. torch is among them only if an index has it."""
        needs, constraints = self._rewritten(self.declared.needs), self._rewritten(self.declared.constraints)
        if self.declared.is_complete:  # a lock has all that its local packages need, so they are not asked
            local = [replace(need, marker="") for need in needs if need.is_a_folder]
            needs = [need for need in needs if not need.is_a_folder]
            if self._is_as_locked:
                return [*self._resolve(needs, (), ["--no-deps"], with_torch=False), *local]
            return self._loosened(needs, constraints, local)
        try:
            return self._resolve(needs, constraints)
        except NoSolution:
            pass
        except InfraError as error:
            if "conflicting URLs for package `torch`" not in str(error):  # as a repository's sources give
                raise
        # This fails if the requirements are at odds with each other, for which torch is not to blame.
        alone = replace(self, firm=())._resolve(needs, constraints, with_torch=False)
        local = [pin for pin in alone if pin.is_a_folder]
        if not local:
            return replace(self, preferred=[*self.preferred, *alone])._loosened(needs, constraints, [])
        # What a local package pins cannot be edited, so the packages that it led to are asked for directly.
        given = "\n".join([self.declared.text, *project_sources.texts(self.site.project)])
        reached = (
            replace(Need.parse(with_login(pin.pin, given)), specifier="") for pin in alone if pin not in local
        )
        flat = [*(need for need in needs if need.name and not need.is_a_folder), *self._rewritten(reached)]
        flat = [need for need in flat if need.name not in {each.name for each in local}]
        return replace(self, preferred=[*self.preferred, *alone])._loosened(flat, constraints, local)

    def _loosened(self, needs: list[Need], constraints: list[Need], local: list[Need]) -> list[Need]:
        try:
            return self._resolve(needs, constraints, local=local)
        except NoSolution as error:
            failure = error
        torchs = self._torchs_own()
        if torchs is None:
            return replace(self, torch=None)._loosened(needs, constraints, local)
        for loosen in (_floored, _uncapped, *([_free] if self.firm or self.declared.is_complete else [])):
            of_needs = _free if self.declared.is_complete else loosen
            try:
                return self._resolve(
                    [self._yielding(need, of_needs, torchs) for need in needs],
                    [self._yielding(need, loosen, torchs) for need in constraints],
                    local=local,
                )
            except NoSolution as error:
                failure = error
        raise failure

    @staticmethod
    def _yielding(need: Need, loosen: Loosening, torchs: set[str | None]) -> Need:
        """What torch itself requires may also move down."""
        is_free = need.name in torchs and (need.version or loosen is not _floored)
        return _free(need) if is_free else loosen(need)

    def _torchs_own(self) -> set[str | None] | None:
        """The names of all that torch requires. None if the project's indexes lack that torch."""
        with contextlib.suppress(NoSolution), project_sources.prepared(self.site.project):
            torch = [self.torch] if self.torch else []
            return {pin.name for pin in torch and search.resolve(self.cache, self.site, torch, self.options)}
        return None

    def _rewritten(self, needs: Iterable[Need]) -> list[Need]:
        """Leave out what torch's build or a firm need decides, and free what must follow torch."""
        decided, kept = {"torch", *(need.name for need in self.firm)}, []
        for need in needs:
            if need.name in decided or (torch_family.is_a_cuda_library(need.name) and not self._is_as_locked):
                continue
            if torch_family.follows_torch(need.name) and not self._is_built_here(need):
                version = need.version and need.version.partition("+")[0]
                specifier = (f"=={version}" if version else need.specifier) if self.is_its_own_torch else ""
                need = Need(need.name, specifier, need.extras, need.marker)
            kept.append(search.tied_to_pytorch(need, self.declared.indexes))
        return kept

    def _from_its_own_index(self, need: Need) -> Need:
        """Another version of a private package must not be sought on a public index."""
        if need.url or need.path or torch_family.follows_torch(need.name):
            return need
        same = (each for each in self.declared.needs if each.name == need.name)
        tied = replace(need, index=need.index or next((each.index for each in same if each.index), None))
        return search.tied_to_pytorch(tied, self.declared.indexes)

    @property
    def _is_as_locked(self) -> bool:
        return self.declared.is_complete and self.is_its_own_torch and not self.firm

    @staticmethod
    def _is_built_here(need: Need) -> bool:
        return need.name in torch_family.FOLLOWERS and bool(need.url or need.path) and not need.version

    def _followers(self) -> list[Need]:
        """As overrides, since a local package may pin one to the old torch."""
        if self.is_its_own_torch:
            return []
        theirs = {need.name for need in (*self.firm, *filter(self._is_built_here, self.declared.needs))}
        theirs |= project_sources.followers_built_here(self.site.project)
        return [
            torch_family.follower_for(name, self.release)
            for name in torch_family.FOLLOWERS
            if name not in theirs
        ]

    def _resolve(
        self,
        needs: Sequence[Need],
        constraints: Sequence[Need],
        options: Sequence[str] = (),
        *,
        with_torch: bool = True,
        local: Sequence[Need] = (),
    ) -> list[Need]:
        """As overrides, the `local` packages keep their names from the indexes."""
        torch = [self.torch] if with_torch and self.torch else []
        asked = [*needs, *map(self._from_its_own_index, self.firm)]
        preferred = {need.name: need for need in reversed(self.preferred)}
        with project_sources.prepared(self.site.project, asked, self.declared.pyproject) as sources:
            resolve = functools.partial(
                search.resolve,
                self.cache,
                self.site,
                constraints=[*constraints, *self.limits],
                overrides=[
                    *self._followers(),
                    *(replace(n, editable=n.editable and not n.name) for n in local),
                ],
                excludes=[*self.private, *([] if torch else [_TORCH])],
            )
            lines: list[Need | str] = [*asked, *torch, *self.declared.remote]
            options = [*self.options, *options, *sources]
            pins = resolve(lines, options, [*preferred.values()])
            # uv has taken the newest of what had to rise, which may break what stays.
            if risen := {need.name: need for need in self._risen(pins, preferred)}:
                least = ["--resolution=lowest-direct", *(f"--only-binary={name}" for name in risen)]
                others = [replace(pin, index=None) for pin in pins if pin.specifier and pin.name not in risen]
                with contextlib.suppress(NoSolution):
                    pins = resolve([*lines, *risen.values()], [*options, *least], others)
        return [*(pin for pin in pins if not (local and pin.is_a_folder)), *local]

    def _risen(self, pins: Iterable[Need], preferred: Mapping[str | None, Need]) -> Iterator[Need]:
        """For each package that rose unasked, the versions between the preferred one and its new one."""
        firm = {need.name for need in self.firm}
        for pin in pins:
            was = preferred.get(pin.name, _TORCH).version
            if was and pin.specifier and pin.name not in firm and not torch_family.follows_torch(pin.name):
                low, high = Version(was).public, Version(str(pin.version)).public
                if Version(low) < Version(high):
                    yield Need(pin.name, f">={low},<={high}", index=pin.index)


def _free(need: Need) -> Need:
    return replace(need, specifier="", hashes=())


def _floored(need: Need) -> Need:
    is_a_pin = need.version and need.specifier
    return (
        replace(need, specifier=f">={str(need.version).partition('+')[0]}", hashes=()) if is_a_pin else need
    )


def _uncapped(need: Need) -> Need:
    bounds = (each for each in SpecifierSet(need.specifier) if each.operator[0] in ">=~")
    floors = [f">={each.version.removesuffix('.*').partition('+')[0]}" for each in bounds]
    return replace(need, specifier=",".join(floors), hashes=())
