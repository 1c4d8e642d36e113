"""Recognise a check of torch by its arguments or its name, whichever function makes it."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from matrix.scanning import values
from matrix.scanning.outline import Path
from matrix.scanning.releases import Release
from matrix.scanning.values import FREE, UNDECIDED, Foreign, TorchVersion

_ASKS_FOR_A_PACKAGE = re.compile("version|avail|distribution|spec|package|import|install", re.I)
_LOOKS_INSIDE = ("signature", "getfullargspec", "dir", "vars")


def told_by_the_arguments(function: str, given: list[object], target: Release) -> object:
    """Return what the call gives on the target, or FREE if it is no such check."""
    signs = (getattr(each, "name", each) for each in given if isinstance(each, (str, Foreign)))
    sign = next((each for each in signs if each in values.COMPARISONS), None)
    match given:
        case [Path() as owner, str(name), *default] if function in ("hasattr", "getattr"):
            if (state := target.facts(owner.then(name)).state) == "unknown":
                return UNDECIDED
            if function == "hasattr":
                return state == "present"
            return owner.then(name) if state == "present" or not default else default[0]
        case [Path(), *_] if function in _LOOKS_INSIDE:
            return UNDECIDED
        case ["torch" | TorchVersion(), _, _, *_] if sign:
            other = next(filter(values.numbers_in, given[1:]), None)
            return values.compared(TorchVersion(target.numbers), str(sign), other)
        case ["torch", *_] if _ASKS_FOR_A_PACKAGE.search(function):
            return TorchVersion(target.numbers)
        case [str(text), *_] if text.startswith("torch.") and _ASKS_FOR_A_PACKAGE.search(function):
            return None if target.facts(Path(text)).state == "missing" else Path(text)
        case [str(text), *_] if re.match(r"torch\s*[<>=!~]", text):
            try:
                return SpecifierSet(text.removeprefix("torch")).contains(target.version, prereleases=True)
            except InvalidSpecifier:
                return UNDECIDED
    return FREE


def unless_named_as_a_check(value: object, name: str) -> object:
    """Trust a name such as `is_torch_version` or `TORCH_2_4`, where we could not follow it."""
    is_one = re.search(r"torch.*(version|\d|greater|less)", name, re.I)
    return UNDECIDED if is_one and (value is FREE or isinstance(value, Foreign)) else value
