"""Which versions of the wanted packages go beside a build of torch. Nothing may replace that torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import Conflict
from matrix.environments import (
    builder,
    conda_and_pip,
    conda_followers,
    existing,
    local_paths,
    project_sources,
    search,
    torch_family,
)
from matrix.environments.cache import Cache
from matrix.environments.departures import Departures
from matrix.environments.fitting import Fitting
from matrix.environments.inheriting import Inheritance
from matrix.environments.releases import minor_of
from matrix.environments.request import Environment, Index, Lock, PackageSet, Site, TorchRequest
from matrix.spec.conditions import dotted, release_of
from matrix.spec.declared import Declared
from matrix.spec.needs import Need


def index_for(request: TorchRequest, base: Environment) -> Index | None:
    """The one that torch came from, where its followers are too."""
    return builder.index_of(request, base.lock.get("cuda") or _tag_of(request, base))


def _tag_of(request: TorchRequest, base: Environment) -> str | None:
    tag = (request.version or "").partition("+")[2]
    return tag if base.source == "python" and re.fullmatch(r"cpu|cu\d+", tag) else None


def resolve(
    cache: Cache,
    base: Environment,
    request: TorchRequest,
    wanted: PackageSet,
    site: Site,
    old: Sequence[Need],
) -> Lock:
    """Choose versions, and keep the `old` side's where that is possible. The lock still has its secrets."""
    present = existing.versions(base.python)
    options = ["--python", base.python, *builder.isolation_options(wanted.extras)]
    alone = [extra.need for extra in wanted.extras if extra.no_deps]
    with project_sources.prepared(site.project, alone) as sources:
        pins = search.resolve(cache, site, alone, [*options, *sources, "--no-deps"]) if alone else []
    whole = [extra.need for extra in wanted.extras if not extra.no_deps]
    if wanted.for_a_job or wanted.files or any(torch_family.follows_torch(need.name) for need in whole):
        return _Resolution(cache, base, request, wanted, site, present).lock(options, old, pins)
    # A scenario's author chose these for old releases too, so what they ask of torch is ignored.
    # torch was built against this numpy, so only naming numpy outright replaces it.
    keeps_numpy = "numpy" in present and "numpy" not in {need.name for need in wanted.needs}
    if whole:
        kept = _as_pins({"numpy": present["numpy"]} if keeps_numpy else {})
        pins += search.resolve(cache, site, whole, options, constraints=kept, excludes=[Need("torch")])
    local_paths.check(pins, None)
    return {"wheels": sorted({pin.pin for pin in pins if not _is_among(pin, present)})}


def with_hashes(pin: Need, declared: Declared) -> Need:
    """Put back the hashes that the files give for that very version. uv's resolver drops them."""
    if torch_family.follows_torch(pin.name):  # which build of those is taken is our choice
        return pin
    hashed = (need for need in declared.needs + declared.constraints if need.hashes)
    same = (need for need in hashed if (need.file or need.name) == (pin.file or pin.name))
    found = {each for need in same if not pin.version or need.admits(pin.version) for each in need.hashes}
    return replace(pin, hashes=tuple(sorted(found)))


def _as_pins(versions: Mapping[str, str]) -> list[Need]:
    return [Need(name, f"=={version}") for name, version in versions.items()]


def _is_among(pin: Need, versions: Mapping[str, str]) -> bool:
    return bool(pin.specifier) and versions.get(str(pin.name)) == pin.version


class _Resolution:
    def __init__(
        self,
        cache: Cache,
        base: Environment,
        request: TorchRequest,
        wanted: PackageSet,
        site: Site,
        present: dict[str, str],
    ) -> None:
        self._cache, self._base, self._request, self._wanted = cache, base, request, wanted
        self._site, self._present, self._declared = site, present, wanted.declared
        self._version = (
            str(request.version) if base.source == "conda" else present.get("torch", str(request.version))
        )
        self._release = release_of(self._version) or (0, 0, 0)
        self._python = existing.describe_interpreter(Path(base.python)).python
        written = self._declared.torch_on(self._python)
        pinned = written and written.version
        self._is_its_own_torch = wanted.has_its_own_torch or bool(
            pinned and release_of(pinned) == self._release
        )
        self._inheritance: Inheritance | None = None
        self._is_in_place = self._declared.interpreter == base.python
        self._is_condas = bool(self._declared.conda) and base.source != "python"
        if self._declared.interpreter:
            self._inheritance = Inheritance(self._declared.interpreter, only_pips=self._is_condas)

    def lock(self, options: list[str], old: Sequence[Need], without_dependencies: list[Need]) -> Lock:
        if self._is_in_place and self._declared.conda:
            conda_and_pip.check_upgrades_in_place(self._base.python, self._wanted, self._present)
        found = [*self._fitting(options, old).pins(), *without_dependencies]
        if self._is_condas and self._base.source == "conda":
            found = conda_and_pip.without_torchs_own(found, self._wanted, self._present)
        local_paths.check(found, self._site.project)
        pins = list(dict.fromkeys(local_paths.portable(pin, self._site.project) for pin in found))
        is_blind = all(pin.name != "torch" for pin in pins)
        pins += [Need("torch", f"=={self._version}")] if is_blind else []
        inherited = self._check_inheritance(pins)
        unused = {pin.name for pin in pins if pin.name != "torch" and not self._goes_beside_torch(pin)}
        needed = (pin for pin in pins if self._goes_beside_torch(pin) and not _serves_only(pin, unused))
        wheels = [pin for pin in needed if not self._is_there(pin, inherited)]
        installed = self._inheritance.versions if self._inheritance else None
        departures = Departures(self._base, self._wanted, self._python, self._version, self._is_its_own_torch)
        is_for_cuda = departures.is_for_cuda(installed or [pin.name for pin in pins])
        notes = [*departures.of_the_build(is_for_cuda), *departures.of_the_pins(pins, self._present)]
        if self._base.source == "conda" and not is_for_cuda:  # then they are nobody's
            spare = {name for name in unused if torch_family.is_a_cuda_wheel(name)}
            pins = [pin for pin in pins if not (pin.name in spare or _serves_only(pin, spare))]
        lock: Lock = {
            "resolved": sorted(pin.pin for pin in pins),
            "local": sorted(pin.pin for pin in wheels if local_paths.is_in_the_project(pin)),
            "notes": notes,
        }
        if is_blind and not (self._declared.is_complete and self._is_its_own_torch):
            lock["is_blind"] = True
            lock["notes"].append(
                f"no index has torch {self._version}, so its own requirements went unchecked"
            )
        if self._inheritance and not self._is_in_place:
            lock["inherits"] = str(self._declared.interpreter)
        followers = [pin for pin in wheels if pin.name in torch_family.OF_TORCHS_OWN_BUILD and pin.specifier]
        if followers and self._base.source == "conda":
            lock["conda"] = conda_followers.added(
                self._cache,
                self._base.lock["conda"],
                followers,
                self._declared.conda if self._is_condas else None,
            )
            lock["notes"] += departures.of_condas_followers(followers, lock["conda"])
            wheels = [pin for pin in wheels if pin not in followers]
        return lock | {"wheels": sorted(pin.pin for pin in wheels if not local_paths.is_in_the_project(pin))}

    def _fitting(self, options: list[str], old: Sequence[Need]) -> Fitting:
        declared, extras = self._declared, [extra for extra in self._wanted.extras if not extra.no_deps]
        earlier = [*old, *_as_pins(self._inheritance.versions if self._inheritance else {})]
        if self._inheritance:
            declared = Declared.merged([declared, self._inherited(self._inheritance)])
        declared = replace(
            declared, needs=tuple(need for need in declared.needs if need.holds_on(self._python))
        )
        written = (need for need in declared.needs if need.name and need.specifier and need.version)
        earlier += [Need(need.name, f"=={str(need.version).partition('+')[0]}") for need in written]
        earlier = [
            need for need in (*earlier, *_as_pins(self._present)) if need.specifier and _is_valid(need)
        ]
        upgraded = {extra.need.name for extra in extras if extra.is_an_upgrade}
        firm = [_upward(extra.need, earlier) if extra.is_an_upgrade else extra.need for extra in extras]
        limits = [Need("numpy", "<2")] if self._release < (2, 3, 0) else []  # they cannot use a later one
        return Fitting(
            self._cache,
            self._site,
            [*options, "--prerelease", "allow"] if self._request.is_prerelease else options,
            declared,
            [need for need in firm if not torch_family.is_a_cuda_library(need.name)],
            limits + self._followers_in_the_build({need.name for need in firm}),
            [replace(need, index=None) for need in earlier if need.name not in upgraded],
            self._torch(),
            self._release,
            self._is_its_own_torch,
            conda_and_pip.private_packages(self._base, self._wanted),
        )

    def _torch(self) -> Need | None:
        """The requirement under which uv finds this build's metadata. For conda's, that is PyPI's."""
        request, base = self._request, self._base
        if base.source == "wheel":
            return Need("torch", path=str(request.location))
        if base.source == "python" and request.is_prerelease:
            return None
        is_of_an_index = base.source in ("index", "pytorch") or _tag_of(request, base)
        return Need("torch", f"==={self._version if is_of_an_index else dotted(self._release)}")

    def _followers_in_the_build(self, but_for: set[str | None]) -> list[Need]:
        names = (
            name for name in torch_family.OF_TORCHS_OWN_BUILD if name in self._present and name not in but_for
        )
        versions = {name: self._present[name].partition("+")[0] for name in names}
        return list(filter(_is_valid, _as_pins(versions))) if self._base.source != "conda" else []

    def _inherited(self, inheritance: Inheritance) -> Declared:
        if minor_of(str(self._declared.python)) != minor_of(self._python):
            raise Conflict(
                f"the target has Python {self._python}, so it cannot use the packages of Python "
                f"{self._declared.python}; name your project's files with -r"
            )
        asked = {need.name for need in self._wanted.needs}
        needs = () if self._is_in_place else tuple(inheritance.needs_for_another_torch(asked))
        demands = (need for name, need in inheritance.demands(self._python) if name not in asked)
        return Declared(needs, tuple(demands))

    def _check_inheritance(self, pins: list[Need]) -> Mapping[str, str]:
        """Return the versions that are inherited."""
        if not self._inheritance:
            return {}
        has = self._inheritance.versions
        asked = {need.name for need in self._wanted.needs}
        moved = {
            pin.name: pin.version or "0" for pin in pins if pin.name and (pin.version or pin.name in asked)
        }
        moved = {
            name: version for name, version in moved.items() if has.get(name) != version or name in asked
        }
        of_conda = {name: version for name, version in self._present.items() if name not in has}
        self._inheritance.check((of_conda if self._is_condas else {}) | moved, self._python)
        is_rebuilt = {extra.need.name for extra in self._wanted.extras if extra.is_an_upgrade}
        return {
            n: version for n, version in has.items() if not (n in is_rebuilt or torch_family.follows_torch(n))
        }

    def _goes_beside_torch(self, pin: Need) -> bool:
        if pin.name in torch_family.IMPORTABLE_CUDA_WHEELS:
            askers = (each for each in pin.via if not each.startswith(("-c ", "--override")))
            return pin.name not in self._present and not all(map(torch_family.follows_torch, askers))
        if pin.name in torch_family.OF_TORCHS_OWN_BUILD and pin.name in self._present:
            return any(extra.need.name == pin.name for extra in self._wanted.extras)
        return pin.name != "torch" and not torch_family.is_a_cuda_library(pin.name)

    def _is_there(self, pin: Need, inherited: Mapping[str, str]) -> bool:
        """Only a file that we install can be checked against its hash."""
        has = {**self._present, **inherited}
        return _is_among(pin, has) and not with_hashes(pin, self._declared).hashes


def _upward(need: Need, earlier: Sequence[Need]) -> Need:
    """A bare name asks for a newer version, and would otherwise be content with the old one."""
    was = next((each.version for each in earlier if each.name == need.name), None)
    is_bare = not (need.specifier or need.url or need.path)
    return replace(need, specifier=f">{was.partition('+')[0]}") if is_bare and was else need


def _serves_only(pin: Need, names: set[str | None]) -> bool:
    """Whether it is needed only by CUDA wheels among those names."""
    return bool(pin.via) and all(each in names and torch_family.is_a_cuda_wheel(each) for each in pin.via)


def _is_valid(pin: Need) -> bool:
    try:
        return bool(pin.version)
    except ValueError:
        return False
