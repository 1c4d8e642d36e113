"""The values of the matrix's axes as a user names them: builds of torch, backends, cards and patches."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from matrix.core.errors import did_you_mean
from matrix.core.place import NCCL_SHARED, STAND_IN
from matrix.environments import cards
from matrix.rankside.in_rank import patches
from matrix.spec import fields
from matrix.spec.fields import Lowercase, Model, Phrase, Word

Source = Literal["auto", "conda", "pypi"]
DEFAULT_TORCH = ("2.1.2", "2.7.1", "2.13.0")
DEFAULT_BACKENDS = ("gloo", "nccl")
DEFAULT_WORLD_SIZES = (1, 2, 4)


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


def _python(text: str) -> str:
    if not (found := re.fullmatch(r"(?:python ?)?(3\.(?:[7-9]|[1-9]\d)(?:\.\d+)?)", text, re.I)):
        raise ValueError(f"'{text}' is not a version of Python such as 3.12, from 3.7 on")
    return found[1]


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
        return data if isinstance(data, dict | TorchEntry) else {"label": data}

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
        real = {"nccl": "nccl", NCCL_SHARED: "nccl", "gloo-cuda": "gloo"}.get(self.name)
        if real and (self.backend not in (None, real) or self.device == "cpu"):
            raise ValueError(f"'{self.name}' always means {real} on CUDA; give this backend another name")
        return self

    @property
    def is_stand_in(self) -> bool:
        return self.name == STAND_IN

    @property
    def shares_a_gpu(self) -> bool:
        return self.name == NCCL_SHARED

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
    NCCL_SHARED: {"name": NCCL_SHARED, "backend": "nccl", "device": "cuda"},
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
Torches = Annotated[tuple[TorchEntry, ...], _named_items("label", "version"), _NotEmpty]
Backends = Annotated[tuple[Backend, ...], _named_items("name", "backend"), _NotEmpty]
WorldSizes = Annotated[
    tuple[fields.Size, ...], BeforeValidator(fields.comma_list), _NotEmpty, AfterValidator(_distinct)
]
PythonVersion = Annotated[Phrase, AfterValidator(_python)]
CardName = Annotated[Phrase, AfterValidator(_card)]
DriverVersion = Annotated[Phrase, AfterValidator(_driver)]
Patches = Annotated[fields.Words, AfterValidator(_patches)]
