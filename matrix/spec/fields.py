"""Field types that forgive how people write, and validation errors that say where and why."""

import re
import shlex
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WrapValidator,
    model_validator,
)

from matrix.core import limits, placeholders
from matrix.core.errors import InputError, did_you_mean
from matrix.spec.conditions import Condition, parse_condition
from matrix.spec.yamlfile import Document, Location, Quoted

M = TypeVar("M", bound=BaseModel)


class _UnknownKey(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(
            f"unknown key '{key}'" + (did_you_mean(key, known) or f"; known: {', '.join(known)}")
        )
        self.key = key


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.known_keys():
                raise _UnknownKey(key, cls.known_keys())
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)


def as_list(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else [value]


def comma_list(value: Any) -> Any:
    items: list[Any] = []
    for item in as_list(value):
        items.extend(filter(None, map(str.strip, item.split(","))) if isinstance(item, str) else [item])
    return items


def _values(value: Any) -> Any:
    """Split bare text at commas. An item of a list, or text in quotes, is one value, commas and all."""
    return comma_list(value) if isinstance(value, str) and not isinstance(value, Quoted) else as_list(value)


def values_among(chosen: str | tuple[str, ...], known: Collection[str]) -> tuple[str, ...]:
    """Split text at commas, but not within a known value that has some. The longest such value wins."""
    if not isinstance(chosen, str):
        return chosen
    values, parts = [], chosen.split(",")
    longest = max((value.count(",") for value in known), default=0) + 1
    while parts:
        runs = [",".join(parts[:count]).strip() for count in range(longest, 0, -1)]
        value = next((run for run in runs if run in known), runs[-1])
        values += [value] if value else []
        del parts[: value.count(",") + 1]
    return tuple(values)


def _text(value: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"  # an unquoted {rank} is a mapping to YAML
    if isinstance(value, str) and "\0" in value:
        raise ValueError("holds a NUL character")
    return "" if value is None else value


def _phrase(value: str) -> str:
    if not value.strip():
        raise ValueError("is empty")
    return value.strip()


def _arguments(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else as_list(value)


def _variables(value: Any) -> Any:
    if isinstance(value, (str, list, tuple)):
        pairs = [str(item).partition("=") for item in as_list(value)]
        for name, equals, _ in pairs:
            if not equals:
                raise ValueError(f"'{name}' is not NAME=VALUE")
        value = {name: text for name, _, text in pairs}
    for name in value if isinstance(value, dict) else ():
        if not re.fullmatch(r"[^\s=\0]+", name):
            raise ValueError(f"'{name}' is not the name of a variable")
    return value


def _condition(value: Any, counts: bool) -> Condition:
    if isinstance(value, Condition):
        return value
    texts = as_list(value)
    if not texts or not all(isinstance(text, (str, int)) for text in texts):
        raise ValueError("should be a condition in quotes, such as '>=2'")
    return parse_condition([str(text) for text in texts], counts=counts)


def regular_expression(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    return text


Text = Annotated[str, BeforeValidator(_text)]
Phrase = Annotated[Text, AfterValidator(_phrase)]
Word = Annotated[Phrase, AfterValidator(str.lower)]
Words = Annotated[tuple[Word, ...], BeforeValidator(comma_list)]
Phrases = Annotated[tuple[Phrase, ...], BeforeValidator(comma_list)]
Paths = Annotated[tuple[Phrase, ...], BeforeValidator(as_list)]
Values = Annotated[tuple[Phrase, ...], BeforeValidator(_values)]
# Some of a parameter's values. Text stays whole until `values_among` knows what they can be.
Chosen = Annotated[
    Values,
    Field(min_length=1),
    WrapValidator(lambda v, check: check([v])[0] if isinstance(v, str) else check(v)),
]
Arguments = Annotated[tuple[Text, ...], BeforeValidator(_arguments)]
Variables = Annotated[dict[str, Text], BeforeValidator(_variables)]
Seconds = Annotated[float, Field(gt=0, le=limits.TIMEOUT_SECONDS, allow_inf_nan=False)]
Size = Annotated[int, Field(ge=1, le=limits.WORLD_SIZE)]
Lowercase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Releases = Annotated[Condition, PlainValidator(lambda v: _condition(v, False)), PlainSerializer(str)]
Counts = Annotated[Condition, PlainValidator(lambda v: _condition(v, True)), PlainSerializer(str)]


class Package(Model):
    spec: Phrase
    no_deps: bool = False
    build_isolation: bool = True

    @property
    def pip_flags(self) -> list[str]:
        is_set = {"--no-deps": self.no_deps, "--no-build-isolation": not self.build_isolation}
        return [flag for flag in is_set if is_set[flag]]

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"spec": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _is_a_requirement(self) -> "Package":
        if not placeholders.names_in(self.spec):  # otherwise its scenario checks it with each value
            check_requirement(self.spec)
        return self


def check_requirement(spec: str) -> str:
    try:
        name = canonicalize_name(Requirement(spec).name)
    except InvalidRequirement:
        raise ValueError(f"'{spec}' is not a requirement such as 'name==1.0' or 'name @ URL'") from None
    if name == "torch":
        raise ValueError("packages never change torch; choose it with --torch, or with --to")
    return spec


Packages = Annotated[tuple[Package, ...], BeforeValidator(as_list)]
Requirements = Annotated[
    tuple[Annotated[Phrase, AfterValidator(check_requirement)], ...], BeforeValidator(as_list)
]

_CAUSES = {
    "missing": "is required",
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "string_type": "should be text (put it in quotes)",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "too_short": "is empty",
}


def validate(model: type[M], document: Document, data: Any = None, within: Location = ()) -> M:
    try:
        return model.model_validate(document.data if data is None else data)
    except ValidationError as failure:
        error = failure.errors()[0]
    location = (*within, *error["loc"])
    raised = error.get("ctx", {}).get("error")
    cause = str(raised) if raised else _CAUSES.get(error["type"], error["msg"].removeprefix("Input "))
    if not raised and isinstance(error["input"], (str, int, float)):
        cause += f", not '{error['input']}'"
    place = document.place((*location, raised.key) if isinstance(raised, _UnknownKey) else location)
    keys = ".".join(key for key in location if isinstance(key, str))
    raise InputError(f"{place}: {keys}: {cause}" if keys else f"{place}: {cause}")
