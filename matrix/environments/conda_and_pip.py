"""Where conda's packages limit what pip may do beside them."""

from collections.abc import Mapping

from packaging.utils import canonicalize_name

from matrix.core.errors import Conflict
from matrix.environments import conda_channels, conda_meta, torch_family
from matrix.environments.request import Environment, PackageSet
from matrix.spec.needs import Need


def without_torchs_own(pins: list[Need], wanted: PackageSet, present: Mapping[str, str]) -> list[Need]:
    """conda has met torch's requirements in its own way, so PyPI's account of them must move nothing."""
    family = {"torch", *(name for name in torch_family.FOLLOWERS if name in present)}
    askers = {
        pin.name: {each for each in pin.via if not each.startswith(("-c ", "--override"))} for pin in pins
    }
    theirs: set[str | None] = set()
    while more := {name for name, via in askers.items() if via and via <= theirs | family} - theirs:
        theirs |= more
    declared = wanted.declared
    if not declared.conda.has_torch and any(need.name == "torch" for need in declared.needs):
        # The project has the CUDA wheels that pip's torch leads to, so they are listed.
        theirs = {name for name in theirs if not torch_family.is_a_cuda_wheel(name)}
    return [pin for pin in pins if pin.name not in theirs - family]


def private_packages(base: Environment, wanted: PackageSet) -> list[Need]:
    """List the Python packages that came from a private channel, unless pip is told to replace them."""
    keys = {
        conda_channels.key(each)
        for each in wanted.declared.conda.places
        if not conda_channels.is_public(each)
    }
    names = {each["name"] for each in base.lock.get("conda", ()) if each.get("channel") in keys}
    packages = conda_meta.packages(base.python) if names else []
    theirs = {name for each in packages if each.name in names for name in each.distributions.values()}
    theirs -= {need.name for need in wanted.declared.needs if need.url or need.path}
    theirs -= {extra.need.name for extra in wanted.extras}
    return [Need(name) for name in sorted(theirs) if not torch_family.follows_torch(name)]


def check_upgrades_in_place(python: str, wanted: PackageSet, present: Mapping[str, str]) -> None:
    """No index must be asked for a name that is conda's alone."""
    theirs = set(map(canonicalize_name, conda_meta.versions(python, present)))
    for name in (extra.need.name for extra in wanted.extras if extra.is_an_upgrade):
        if name in theirs:
            raise Conflict(f"only conda can change {name}; for that, give `conda list` as a file with -r")
