"""What a condition's parts are on the target, as far as they follow from its torch."""

import operator
import re
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import zip_longest
from typing import Any, NamedTuple


class Open(Enum):
    FREE = "it has nothing to do with torch, so it may turn out either way"
    UNDECIDED = "it depends on torch, in a way that we cannot follow"


FREE, UNDECIDED = Open.FREE, Open.UNDECIDED
Truth = bool | Open
Numbers = tuple[int, ...]
_PARTS = {"major": slice(0, 1), "minor": slice(1, 2), "micro": slice(2, 3), "release": slice(None)}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    spelling: getattr(operator, name)
    for sign, name in {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">=": "ge", ">": "gt"}.items()
    for spelling in (sign, name)
}


class TorchVersion(NamedTuple):
    """The target's version, or a part of it, in whatever form the code has put it."""

    numbers: Numbers
    is_text: bool = True  # so an index picks letters
    truth: Truth = True

    def attribute(self, name: str) -> "TorchVersion":
        is_text = name in ("base_version", "public") or (self.is_text and name not in _PARTS)
        return TorchVersion(self.numbers[_PARTS.get(name, slice(None))], is_text, UNDECIDED)

    def method(self, name: str, given: list[object]) -> object:
        if name == "startswith" and given and self.is_text:
            starts = given[0].values if isinstance(given[0], Items) else given[:1]
            text = ".".join(map(str, self.numbers))
            return any(text.startswith(each) for each in starts if isinstance(each, str))
        if name in ("split", "partition") and given[:1] != ["."]:
            return Items((TorchVersion(self.numbers), FREE))
        return self._replace(is_text=name != "split") if name in ("split", "strip") else UNDECIDED


class OtherVersion(NamedTuple):
    """What a call such as `parse("2.4")` returns."""

    numbers: Numbers

    def attribute(self, name: str) -> "OtherVersion":
        return OtherVersion(self.numbers[_PARTS.get(name, slice(None))])


class Foreign(NamedTuple):
    """Something of a module that we do not have, such as `operator.ge`."""

    name: str


class Items(NamedTuple):
    """Those of a tuple or a list."""

    values: tuple[object, ...]


def all_of(truths: Sequence[Truth]) -> Truth:
    return next((each for each in (False, UNDECIDED, FREE) if any(each is truth for truth in truths)), True)


def negated(truth: Truth) -> Truth:
    return truth if isinstance(truth, Open) else not truth


def depends_on_torch(value: object) -> bool:
    if isinstance(value, Items):
        return any(map(depends_on_torch, value.values))
    return value is UNDECIDED or isinstance(value, TorchVersion)


def unknown_from(*values: object) -> Open:
    return UNDECIDED if any(map(depends_on_torch, values)) else FREE


def numbers_in(value: object) -> Numbers | None:
    """Read a value as a version."""
    if isinstance(value, (TorchVersion, OtherVersion)):
        return value.numbers
    if isinstance(value, Items):
        parts = list(map(numbers_in, value.values))
        return (
            None if None in parts or not parts else tuple(number for part in parts for number in part or ())
        )
    found = type(value) in (str, int, float) and re.match(r"v?(\d+(\.\d+)*)", str(value))
    return tuple(map(int, found[1].split("."))) if found else None


def compared(left: object, sign: str, right: object) -> Truth:
    if depends_on_torch(left) or depends_on_torch(right):
        numbers = numbers_in(left), numbers_in(right)
        if sign in COMPARISONS and numbers[0] and numbers[1]:
            return COMPARISONS[sign](*zip(*zip_longest(numbers[0], numbers[1], fillvalue=0), strict=True))
        if isinstance(left, TorchVersion) and not numbers[1] and (right is None or isinstance(right, str)):
            return {"is": False, "==": False, "is not": True, "!=": True}.get(sign, UNDECIDED)
        return UNDECIDED
    if sign in ("is", "is not", "==", "!=") and is_plain(left) and is_plain(right):
        return (left == right) is (sign in ("is", "=="))
    return FREE


def is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def either(values: Sequence[object]) -> object:
    """Join what a name or a function may be."""
    if not values:
        return FREE
    if all(each == values[0] for each in values):
        return values[0]
    versions = [each for each in values if isinstance(each, TorchVersion)]
    if len({each.numbers for each in versions}) == 1:
        return versions[-1]  # the others are for where torch is missing
    numbers = set(map(numbers_in, values))
    return OtherVersion(only) if len(numbers) == 1 and (only := numbers.pop()) else unknown_from(*values)
