"""One change to the target that may cure it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from matrix.spec.needs import Need
from matrix.upgrade.remedies.switches import Switch


@dataclass(frozen=True)
class OtherVersion:
    """Of a package."""

    name: str
    version: str
    extras: tuple[str, ...] = ()
    jobs: frozenset[str] | None = None  # those that get it. None: every scenario
    is_held_back: bool = False  # it is the old side's
    distance: int = field(default=0, compare=False)  # from the target's, in versions

    @property
    def change(self) -> str:
        return str(Need(self.name, f"=={self.version}", self.extras))

    @property
    def how_to_adopt(self) -> str:
        if self.is_held_back:
            return "Keep it at the old side's version, by that pin."
        flag = f"'{self.change}'" if self.extras else self.change
        return f"Pin it, or give qualify --upgrade {flag}."


@dataclass(frozen=True)
class OtherPatch:
    """Of torch's minor release."""

    version: str
    name = "torch"

    @property
    def change(self) -> str:
        return f"torch=={self.version}"

    @property
    def how_to_adopt(self) -> str:
        return f"Pin it, or give qualify --to {self.version}."


Amendment = OtherVersion | OtherPatch | Switch
_LASTING_FIRST = (OtherVersion, OtherPatch, Switch)  # a pin leaves the job as it is


def in_words(amendments: Sequence[Amendment]) -> str:
    return " and ".join(each.change for each in amendments)


def costs_safety(amendments: Sequence[Amendment]) -> bool:
    return any(isinstance(each, Switch) and each.costs_safety for each in amendments)


def size_of(amendments: Sequence[Amendment]) -> tuple[object, ...]:
    """The key by which cures are ranked."""
    sizes = sorted((_LASTING_FIRST.index(type(each)), getattr(each, "distance", 0)) for each in amendments)
    return costs_safety(amendments), len(amendments), sizes
