"""Whether a call fits a signature, and what else two signatures make of it."""

from collections.abc import Iterator
from functools import cache
from inspect import Parameter, Signature

from matrix.scanning.outline import Arguments, Parameters

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_SAYS_NOTHING = (None, "None", "...")  # None often stands for a default that is worked out inside


@cache
def refusal(parameters: Parameters, arguments: Arguments) -> str | None:
    """Return Python's own reason for refusing the call, or None if it fits."""
    try:
        declared = [
            Parameter(name, kind, default=Parameter.empty if default is None else default)  # type: ignore[arg-type]
            for name, kind, default in parameters
        ]
    except ValueError:  # an operator's argument may be named `from`
        return None
    signature = Signature(declared, __validate_parameters__=False)
    bind = signature.bind_partial if arguments.has_more else signature.bind
    try:
        bind(*range(arguments.positional), **dict.fromkeys(arguments.keywords))
    except TypeError as error:
        return str(error)
    return None


def fits(signatures: list[Parameters] | None, arguments: Arguments) -> bool:
    return signatures is None or any(refusal(each, arguments) is None for each in signatures)


def by_position(parameters: Parameters) -> list[str]:
    return [name for name, kind, _ in parameters if kind in _BY_POSITION]


def given(parameters: Parameters, arguments: Arguments) -> set[str]:
    return {*by_position(parameters)[: arguments.positional], *arguments.keywords}


def shifted(old: Parameters, new: Parameters, arguments: Arguments) -> tuple[int, str, str] | None:
    """Find an argument that now goes to another parameter. One that only has another name is the same."""
    was, now = by_position(old), by_position(new)
    for place, (before, after) in enumerate(zip(was[: arguments.positional], now, strict=False), 1):
        if before != after and (
            before in (name for name, _, _ in new) or after in (name for name, _, _ in old)
        ):
            return place, before, after
    return None


def changed_defaults(
    old: Parameters, new: Parameters, arguments: Arguments
) -> Iterator[tuple[str, str, str]]:
    """Yield those that the call relies on."""
    now = {name: default for name, _, default in new}
    for name, _, was in old:
        if (
            name not in given(old, arguments)
            and was not in _SAYS_NOTHING
            and now.get(name) not in _SAYS_NOTHING
        ):
            if _number(str(was)) != _number(str(now[name])):
                yield name, str(was), str(now[name])


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def in_words(parameters: Parameters) -> str:
    stars = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
    return ", ".join(stars.get(kind, "") + name for name, kind, _ in parameters)  # type: ignore[call-overload]
