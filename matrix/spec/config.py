"""The axes and settings of a run: a config file, with the command line laid over it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from matrix.core import limits
from matrix.core.errors import Axis, InputError, did_you_mean
from matrix.core.place import STAND_IN
from matrix.environments import cards
from matrix.rankside.in_rank import patches
from matrix.spec import fields, yamlfile
from matrix.spec.fields import Lowercase, Model, Phrase, Word
from matrix.spec.numbers import Metrics, Percentage, Tolerance

Source = Literal["auto", "conda", "pypi"]
DEFAULT_TORCH = ("2.1.2", "2.7.1", "2.13.0")
DEFAULT_BACKENDS = ("gloo", "nccl")
DEFAULT_WORLD_SIZES = (1, 2, 4)
DEFAULT_STARTUP_TIMEOUT = 180.0


def _cuda_build(text: str) -> str:
    found = re.fullmatch(r"(?:cu|cuda)?[ -]?(\d{1,2})\.?(\d)", text)
    if not found or int(found[1]) < 8:
        raise ValueError(f"'{text}' is not a CUDA build such as cu126 or 12.6")
    return f"cu{found[1]}{found[2]}"


def _card(text: str) -> str:
    cards.described(text)
    return text


def _driver(text: str) -> str:
    if not re.fullmatch(r"\d{3,4}(\.\d+){0,2}", text):
        raise ValueError(f"'{text}' is not a driver's version such as 535 or 535.104.05")
    return text


def _patches(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in (name for name in names if name not in patches.NAMES):
        hint = did_you_mean(name, patches.NAMES) or f"; known: {', '.join(patches.NAMES)}"
        raise ValueError(f"'{name}' is not a patch{hint}")
    return tuple(sorted(set(names)))


CudaBuild = Annotated[Word, AfterValidator(_cuda_build)]


class TorchEntry(Model):
    """An item of `torch`: plain text, or a label with what it stands for."""

    label: Phrase
    version: Phrase | None = None
    python: Phrase | None = None
    wheel: Phrase | None = None
    index: Phrase | None = None
    python_version: Annotated[str, Field(pattern=r"^3\.\d+$")] | None = None
    source: Annotated[Source, Lowercase] | None = None
    cuda: CudaBuild | None = None
    packages: fields.Packages = ()
    env: fields.Variables = {}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"label": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_origin(self) -> "TorchEntry":
        origins = [self.python, self.wheel, self.version or (None if self.wheel else self.index)]
        if sum(origin is not None for origin in origins) > 1:
            raise ValueError(f"'{self.label}' can have only one of python, wheel, and version or index")
        if self.cuda and (self.python or self.wheel or self.index or self.source == "conda"):
            raise ValueError(f"'{self.label}' has cuda, which picks among PyTorch's own builds of a release")
        return self


class Backend(Model):
    name: Word
    backend: Word | None = None  # what the script gets as MATRIX_BACKEND; by default, the name
    device: Annotated[Literal["cpu", "cuda"], Lowercase] | None = None
    gpus: bool | None = None  # whether each rank gets GPUs; by default, on cuda
    env: fields.Variables = {}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _is_what_it_is_called(self) -> "Backend":
        """Claims and readers go by these names, so nothing else may bear one."""
        if self.is_stand_in and (self.backend not in (None, "gloo") or self.device == "cuda"):
            raise ValueError(f"'{self.name}' always means gloo on the CPU; give this backend another name")
        real = {"nccl": "nccl", "gloo-cuda": "gloo"}.get(self.name)
        if real and (self.backend not in (None, real) or self.device == "cpu"):
            raise ValueError(f"'{self.name}' always means {real} on CUDA; give this backend another name")
        return self

    @property
    def is_stand_in(self) -> bool:
        return self.name == STAND_IN

    @property
    def library(self) -> str:
        return self.backend or self.name

    @property
    def tensors(self) -> str:
        return self.device or ("cuda" if self.library == "nccl" else "cpu")

    @property
    def needs_gpus(self) -> bool:
        return self.tensors == "cuda" or bool(self.gpus)


BUILT_IN_BACKENDS = {
    "gloo": {"name": "gloo", "device": "cpu"},
    "gloo-cuda": {"name": "gloo-cuda", "backend": "gloo", "device": "cuda"},
    "nccl": {"name": "nccl", "device": "cuda"},
    STAND_IN: {"name": STAND_IN, "backend": "gloo", "device": "cpu"},
}


def _named_items(key: str, plain: str) -> BeforeValidator:
    """A list of names and mappings, or a mapping from each name to its definition."""

    def normalise(value: Any) -> Any:
        items: list[Any] = []
        for item in fields.comma_list(value):
            if isinstance(item, dict) and key not in item and plain not in item:
                for name, rest in item.items():
                    items.append({key: name, **(rest if isinstance(rest, dict) else {plain: rest})})
            else:
                items.append(item)
        return items

    return BeforeValidator(normalise)


def _distinct(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(sizes)))


_NotEmpty = Field(min_length=1)


class Config(Model):
    """None: neither a flag nor the file named it."""

    scenarios: Annotated[tuple[Phrase, ...], BeforeValidator(fields.as_list), _NotEmpty] | None = None
    tags: fields.Words = ()
    skip_tags: fields.Words = ()
    torch: Annotated[tuple[TorchEntry, ...], _named_items("label", "version"), _NotEmpty] | None = None
    backends: Annotated[tuple[Backend, ...], _named_items("name", "backend"), _NotEmpty] | None = None
    world_sizes: (
        Annotated[
            tuple[fields.Size, ...], BeforeValidator(fields.comma_list), _NotEmpty, AfterValidator(_distinct)
        ]
        | None
    ) = None
    nodes: fields.Size | None = None
    source: Annotated[Source, Lowercase] = "auto"
    cuda: CudaBuild | None = None
    gpu: Annotated[Phrase, AfterValidator(_card)] | None = None
    driver: Annotated[Phrase, AfterValidator(_driver)] | None = None
    timeout: fields.Seconds | None = None
    startup_timeout: fields.Seconds = DEFAULT_STARTUP_TIMEOUT
    repeat: Annotated[int, Field(ge=1, le=limits.REPEAT)] = 1
    fresh: bool = False
    isolate: bool = False
    deep: bool = False
    skip_patches: Annotated[fields.Words, AfterValidator(_patches)] = ()
    strict: bool = False
    metrics: Metrics = {}
    rtol: Tolerance | None = None
    atol: Tolerance | None = None
    max_slowdown: Percentage | None = None
    max_memory_growth: Percentage | None = None
    require_rollback: bool = False
    address: Phrase | None = None
    min_nodes: fields.Size = 1
    wait_for_nodes: Annotated[float, Field(ge=0, le=limits.TIMEOUT_SECONDS)] | None = None

    def is_optional(self, axis: Axis | None) -> bool:
        """Whether a cell may go untested for its value on that axis: nobody asked for that value."""
        named = {"backend": self.backends, "world_size": self.world_sizes, "nodes": self.nodes}
        return axis is not None and named[axis] is None and not self.strict

    def cards_among(self, found: Iterable[cards.Card]) -> list[cards.Card]:
        """One of each kind that a build must fit. What `gpu` describes stands in for cards out of sight."""
        kinds = list(dict.fromkeys(found))
        if self.gpu is None:
            return kinds
        wanted = cards.described(self.gpu, self.driver)
        alike = [card for card in kinds if card.capability == wanted.capability]
        return alike if alike and not self.driver else [wanted]


def load_config(path: Path | None, flags: dict[str, Any]) -> Config:
    """Flags win, but a name in them keeps the definition that the file gives it."""
    from_file = _read(path) if path else Config()
    given = {key: value for key, value in flags.items() if value not in (None, (), [])}
    from_flags = fields.validate(Config, yamlfile.Document("command line", given))
    update = {key: getattr(from_flags, key) for key in given}
    labels = {entry.label: entry for entry in from_file.torch or ()}
    if from_flags.torch:
        update["torch"] = tuple(labels.get(entry.label, entry) for entry in from_flags.torch)
    defined = known_backends(from_file)
    if named := from_flags.backends or from_file.backends:
        place = "--backend" if from_flags.backends else f"{path}: backends"
        for name in (backend.name for backend in named if backend.name not in defined):
            hint = did_you_mean(name, defined) or f"; known: {', '.join(defined)}; a config can define more"
            raise InputError(f"{place}: unknown backend '{name}'{hint}")
        update["backends"] = tuple({backend.name: defined[backend.name] for backend in named}.values())
    config = from_file.model_copy(update=update)
    if config.driver and not config.gpu:
        raise InputError("--driver goes with --gpu, which names the card")
    if config.cuda and config.source == "conda":
        raise InputError("--cuda does not go with --source conda, whose builds are for the CPU")
    return config


def known_backends(config: Config) -> dict[str, Backend]:
    known = {name: Backend.model_validate(keys) for name, keys in BUILT_IN_BACKENDS.items()}
    for backend in config.backends or ():
        if own := backend.model_dump(exclude_defaults=True, exclude={"name"}):
            known[backend.name] = known.get(backend.name, backend).model_copy(update=own)
    return known


def _read(path: Path) -> Config:
    document = yamlfile.load(path)
    if document.data is None:
        raise InputError(f"{path}: is empty")
    config = fields.validate(Config, document)

    def beside(text: str) -> str:
        """A path in the file is relative to the file."""
        joined = os.path.join(path.parent, os.path.expanduser(text))
        exists = os.path.exists(joined) or ("/" in text and os.path.exists(os.path.dirname(joined)))
        return joined if exists and "://" not in text else text

    def anchored(entry: TorchEntry) -> TorchEntry:
        paths = {key: beside(value) for key in ("python", "wheel", "index") if (value := getattr(entry, key))}
        if not paths and not entry.version and "/" in entry.label:
            paths = {"version": beside(entry.label)}
        return entry.model_copy(update=paths)

    selectors = [
        beside(part)
        for item in config.scenarios or ()
        for part in ([item] if os.path.exists(beside(item)) else fields.comma_list(item))
    ]
    torch = config.torch and tuple(map(anchored, config.torch))
    return config.model_copy(update={"scenarios": tuple(selectors) or None, "torch": torch})
