"""The keywords of the Python API. Written by `.venv/bin/python scripts/reference.py`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

StrPath = str | PathLike[str]


class _Shared(TypedDict, total=False):
    command: str
    module: str
    pytest: StrPath
    project: StrPath
    link: Sequence[StrPath]
    name: str
    launch: str
    env: Sequence[str] | Mapping[str, Any]
    package: Sequence[str]
    requirements: Sequence[StrPath]
    write: str
    read: str
    no_group: bool
    args: Sequence[str]
    steps: int
    watch: bool
    metrics: Sequence[str | Mapping[str, Any]] | Mapping[str, Any]
    rtol: float
    atol: float
    max_slowdown: str
    max_memory_growth: str
    require_rollback: bool
    backends: Sequence[str | Mapping[str, Any]]
    world_sizes: Sequence[int]
    nodes: int
    param: Sequence[str] | Mapping[str, Any]
    tags: Sequence[str]
    skip_tags: Sequence[str]
    no_variants: bool
    deep: bool
    error: str
    output: str
    signal: str
    hang: bool
    timeout: float
    startup_timeout: float
    repeat: int
    fresh: bool
    isolate: bool
    jobs_at_once: int
    skip_patches: Sequence[str]
    strict: bool
    python: str
    extra: Sequence[str]
    group: Sequence[str]
    source: str
    cuda: str
    gpu: str
    driver: str
    address: str
    min_nodes: int
    wait_for_nodes: float
    config: StrPath
    out: StrPath
    resume: bool


class RunKeywords(_Shared, total=False):
    torch: Sequence[StrPath | Mapping[str, Any]]


class QualifyKeywords(_Shared, total=False):
    from_: StrPath
    to: StrPath | Sequence[StrPath]
    upgrade: Sequence[str]
    relevant: bool
    remedy: bool
    remedy_time: float
    waivers: StrPath
