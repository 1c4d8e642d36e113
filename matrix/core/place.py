"""Where a cell stands in the matrix. Planned cells, stored ones, claims and waivers all go by this."""

import hashlib
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from matrix.core.digests import digest

STAND_IN = "stand-in"  # the backend on which the CPU and gloo stand in for CUDA and NCCL
NCCL_SHARED = "nccl-shared"  # NCCL, with all of a node's ranks on one GPU


class ScenarioName(str):
    """`family`, or `family/variant`."""

    @classmethod
    def of(cls, family: str, variant: str | None) -> "ScenarioName":
        return cls(f"{family}/{variant}" if variant else family)

    @property
    def family(self) -> str:
        return self.partition("/")[0]

    @property
    def variant(self) -> str:
        """Empty for the scenario's own row."""
        return self.partition("/")[2]


class Params(dict[str, str]):
    """Never changed. They are shown in the order in which they were written, and compared in any."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


_LEFT_OUT: dict[str, Any] = {"params": Params(), "torch": "", "world_size": 0}


@dataclass(frozen=True, slots=True)
class Place:
    scenario: ScenarioName
    params: Params
    torch: str  # its label
    backend: str
    world_size: int
    nodes: int | None = None  # as asked for

    @property
    def id(self) -> str:
        row = _row_digest(self.scenario, self.params, self.nodes)
        text = f"{row}\0{self.torch}\0{self.backend}\0{self.world_size}"
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

    def without(self, *axes: Literal["params", "torch", "world_size"]) -> "Place":
        """The same for all the cells that differ only on these axes."""
        return replace(self, **{axis: _LEFT_OUT[axis] for axis in axes})


@lru_cache(maxsize=16)  # a row's cells are planned one after the other
def _row_digest(scenario: str, params: Params, nodes: int | None) -> str:
    return digest(scenario, params, nodes, length=32)


@dataclass(frozen=True)
class Selector:
    """Some places, as a claim or a waiver names them. None stands for any."""

    scenario: str | None = None
    params: Mapping[str, Collection[str]] = field(default_factory=dict)
    backends: Collection[str] | None = None
    world_sizes: Container[int] | None = None
    nodes: Container[int] | None = None

    def covers(self, place: Place) -> bool:
        return (
            all(place.params.get(name) in values for name, values in self.params.items())
            and self.scenario in (None, place.scenario)
            and (self.backends is None or place.backend in self.backends)
            and (self.world_sizes is None or place.world_size in self.world_sizes)
            and (self.nodes is None or place.nodes in self.nodes)
        )
