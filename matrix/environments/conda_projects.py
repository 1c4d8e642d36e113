"""A conda project's own environment around one build of torch. Its pip packages go beside that.

conda supplies torch where the plain build is conda's. Otherwise its wheels go on top of conda's packages.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from matrix.core.text import listed, some_of
from matrix.environments import conda, releases, torch_family
from matrix.environments.cache import Cache
from matrix.environments.conda import Records, Solver, Unsolvable, admits
from matrix.environments.conda_fitting import CondaFitting
from matrix.environments.request import Extra, Lock, PackageSet, TorchRequest
from matrix.spec.conda_needs import CondaNeed, CondaPackages
from matrix.spec.conditions import dotted, release_of
from matrix.spec.needs import Need

_CPU_BUILD = "*cpu*"


class CondaSide(NamedTuple):
    records: Records
    for_pip: PackageSet  # what is left to do
    notes: list[str]


def own_torch(cache: Cache, packages: CondaPackages, python: str) -> str | None:
    """Find the version that conda would install now, or None if it would install no torch."""
    needs = [need for need in packages.needs if need.name != "python" and not need.is_torch]
    torches = [CondaNeed("pytorch", need.version) for need in packages.needs if need.is_torch]
    needs = [CondaNeed("python", f"{python}.*"), *torches, *_without_cuda(needs, has_a_gpu=False)]
    records = CondaFitting(Solver(cache, packages), [], needs, [], may_yield=False).records()
    return next((record["version"] for record in records if record["name"] == "pytorch"), None)


def resolve(cache: Cache, base: Lock, request: TorchRequest, wanted: PackageSet, old: Records) -> CondaSide:
    return _Side(cache, base, request, wanted, old).resolved()


def with_followers(cache: Cache, packages: CondaPackages, has: Records, followers: Sequence[Need]) -> Records:
    """Add those that pip's packages led to, since only conda's own load beside its torch."""
    solver = Solver(cache, packages)
    firm = [
        conda.exactly(record, record["name"] == "python")
        for record in has
        if record["name"] in ("python", "pytorch")
    ]
    needs = [conda.exactly(record) for record in has if record["name"] not in ("python", "pytorch")]
    firm = [replace(need, build=need.build or _CPU_BUILD) for need in firm]
    paired = [CondaNeed(str(pin.name), f"{'.'.join(str(pin.version).split('.')[:2])}.*") for pin in followers]
    paired = [need if solver.newest([need]) else CondaNeed(need.name) for need in paired]
    firm += [CondaNeed(need.name) for need in paired]
    return CondaFitting(solver, firm, [*paired, *needs], has, may_yield=True).records()


class _Side:
    def __init__(
        self, cache: Cache, base: Lock, request: TorchRequest, wanted: PackageSet, old: Records
    ) -> None:
        self._cache, self._request, self._wanted = cache, request, wanted
        self._packages, self._has_wheels = wanted.declared.conda, base["source"] != "conda"
        self._solver = Solver(cache, self._packages)
        # Without an old side, the builds that the project names say what it has.
        self._old = old or self._solver.newest([need for need in self._packages.needs if need.build])
        self._release = request.release or releases.KNOWN[-1]
        self._python = next(record["version"] for record in base["conda"] if record["name"] == "python")
        written = wanted.declared.torch_on(self._python)
        pinned = written and release_of(written.version or "")
        self._is_its_own_torch = wanted.has_its_own_torch or pinned == self._release

    def resolved(self) -> CondaSide:
        upgrades = {extra: needs for extra in self._wanted.extras if (needs := self._as_condas(extra))}
        firm = [*self._torch(), self._own_python(), *(need for each in upgrades.values() for need in each)]
        needs = [need for need in self._needs() if need.name not in {each.name for each in firm} - {"python"}]
        as_written = set(needs) >= {need for need in self._packages.needs if not need.is_torch}
        # A list was installed without being solved, and its channel's metadata may have been mended since.
        is_a_list = all(need.build for need in self._packages.needs)
        is_exact = self._is_its_own_torch and self._packages.has_torch and as_written and not is_a_list
        solver = Solver(self._cache, self._packages, self._stand_ins()) if self._has_wheels else self._solver
        needs += [need for need in self._same_kind_of_torch() if solver.newest([need])][:1]
        may_yield = not is_exact or bool(upgrades) or self._has_wheels
        records = CondaFitting(solver, firm, needs, self._old, may_yield).records()
        if not self._has_wheels:
            records = self._with_companions(solver, records)
        asked = {need.name: need for need in self._packages.needs}
        left = [
            record["name"] for record in records if record["name"] in self._stand_ins().keys() - {"pytorch"}
        ]
        for_pip = replace(
            self._wanted,
            extras=tuple(extra for extra in self._wanted.extras if extra not in upgrades),
            left_by_conda=tuple(Need(name, asked[name].specifier if name in asked else "") for name in left),
        )
        records = [record for record in records if record["name"] not in self._stand_ins()]
        return CondaSide(records, for_pip, list(self._notes(records)))

    def _torch(self) -> list[CondaNeed]:
        return [] if self._has_wheels else [CondaNeed("pytorch", f"=={dotted(self._release)}", _CPU_BUILD)]

    def _same_kind_of_torch(self) -> Iterator[CondaNeed]:
        """The very build that the project names, or else one with the same BLAS as it has had."""
        for torch in self._torch():
            for need in self._packages.needs if self._is_its_own_torch else ():
                if need.name == "pytorch" and not torch_family.is_a_cuda_build(need.build):
                    yield from [replace(need, version=torch.version)] if need.build or need.channel else []
            builds = (record["build"] for record in self._old if record["name"] == "pytorch")
            for blas in filter(None, (re.search("_(mkl|generic)_", build) for build in builds)):
                yield replace(torch, build=f"cpu{blas[0]}*")

    def _own_python(self) -> CondaNeed:
        """The plain build has settled which Python this side has. The project may still choose the patch."""
        parts = 3 if (self._request.python_version or "").count(".") > 1 else 2
        return CondaNeed("python", f"{'.'.join(self._python.split('.')[:parts])}.*")

    @property
    def _overrides_python(self) -> bool:
        own, asked = self._own_python().version.removesuffix(".*"), self._wanted.declared.python
        return own.count(".") > 1 or asked not in (None, own)

    def _stand_ins(self) -> dict[str, str]:
        """What wheels supply, with versions that satisfy conda's packages. uv chooses the real ones."""
        followers = dict.fromkeys(torch_family.FOLLOWERS, "999")
        return {"pytorch": dotted(self._release), **followers} if self._has_wheels else {}

    def _needs(self) -> Iterator[CondaNeed]:
        has_a_gpu = self._has_wheels and conda.sees_a_gpu()
        for need in _without_cuda(self._packages.needs, has_a_gpu):
            if need.name in torch_family.FOLLOWERS and (self._has_wheels or not self._is_its_own_torch):
                yield CondaNeed(need.name)
            elif not (need.is_torch or (need.name == "python" and self._overrides_python)):
                yield need

    def _with_companions(self, solver: Solver, records: Records) -> Records:
        """Add what torch uses without declaring it, as a plain build does, if nothing need move."""
        has = {record["name"] for record in records}
        needs = map(CondaNeed.parse, releases.companions(self._release))
        if not (lacking := [need for need in needs if need.name not in has]):
            return records
        try:
            return solver.solve([*map(conda.exactly, records), *lacking], [*records, *self._old])
        except Unsolvable:
            return records

    def _as_condas(self, extra: Extra) -> list[CondaNeed]:
        """Spell an upgrade for conda, if the package is conda's."""
        need = extra.need
        pips = {each.name for each in self._wanted.declared.needs}
        if not extra.is_an_upgrade or need.url or need.path or need.name in {*pips, *self._stand_ins()}:
            return []
        has = dict.fromkeys((each.name for each in self._packages.needs), "")
        has |= {record["name"]: f">{record['version']}" for record in self._old}
        channels = {each.name: each.channel for each in self._packages.needs}
        version = re.sub(r"===?(?=[^,]*\*)", "", need.specifier).replace("===", "==")
        return [
            CondaNeed(name, version or newer, channel=channels.get(name, ""))
            for name, newer in has.items()
            if canonicalize_name(name) == need.name
        ]

    def _notes(self, records: Records) -> Iterator[str]:
        files = listed(self._wanted.files.names if self._wanted.files else ())
        if not self._has_wheels and torch_family.wants_cuda(self._packages):
            yield torch_family.CPU_STANDS_IN
        if self._has_wheels and self._packages.has_torch:
            yield f"torch {self._request.version} comes from wheels, beside the conda packages of {files}"
        if self._packages.variables:
            yield f"the job does not get the variables of {files}: {some_of(list(self._packages.variables))}"
        if self._wanted.is_a_target:
            return
        now = {record["name"]: record for record in records}
        moved = [need for need in self._needs() if need.name in now and not admits(need, now[need.name])]
        versions = [need for need in moved if not admits(CondaNeed(need.name, need.version), now[need.name])]
        if versions:
            shown = some_of([f"{need} to {now[need.name]['version']}" for need in versions], 5)
            yield f"to fit this build of torch {dotted(self._release)}, pins of {files} moved: {shown}"
        if builds := [need.name for need in moved if need not in versions]:
            yield f"other builds of the same versions stand in for those in {files}: {some_of(builds, 5)}"


def _without_cuda(needs: Sequence[CondaNeed], has_a_gpu: bool) -> Iterator[CondaNeed]:
    """Leave out what belongs to one build of torch, and without a GPU what only a GPU needs."""
    for need in needs:
        if torch_family.is_of_condas_torch(need.name):
            continue
        if has_a_gpu or not torch_family.is_condas_cuda(need.name):
            is_for_cuda = torch_family.is_a_cuda_build(need.build) and not has_a_gpu
            yield replace(need, build="", checksum="") if is_for_cuda else need
