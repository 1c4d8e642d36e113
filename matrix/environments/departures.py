"""Say where an environment is not what the project's files ask for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from matrix.core.text import listed, some_of
from matrix.environments import torch_family
from matrix.environments.pytorchs_index import is_pytorchs
from matrix.environments.request import CondaRecord, Environment, PackageSet
from matrix.spec.needs import Need


class Departures:
    def __init__(
        self, base: Environment, wanted: PackageSet, python: str, torch: str, is_its_own_torch: bool
    ) -> None:
        self._base, self._wanted, self._declared = base, wanted, wanted.declared
        self._python, self._torch, self._is_its_own_torch = python, torch, is_its_own_torch
        self._files = listed(wanted.files.names) if wanted.files else ""
        self._written = self._declared.torch_on(python)

    def is_for_cuda(self, names: Iterable[str | None]) -> bool:
        """Whether the project's own torch, which comes with those packages, is a CUDA build."""
        build = self._written.pin if self._written else ""
        return "+cu" in build or ("cpu" not in build and any(map(torch_family.is_a_cuda_library, names)))

    def of_the_build(self, is_for_cuda: bool) -> Iterator[str]:
        is_a_side = self._wanted.has_its_own_torch or self._wanted.is_a_target
        if self._files and is_a_side and self._base.source == "conda" and is_for_cuda:
            yield torch_family.CPU_STANDS_IN
        elif self._written and self._is_its_own_torch and self._is_a_special_build(self._written):
            yield f"a public build of torch stands in for the one that {self._files} names"
        if self._declared.conda and self._base.source == "python" and not self._declared.interpreter:
            yield f"the interpreter is used as it is, without installing the conda packages of {self._files}"

    def of_the_pins(self, pins: Sequence[Need], present: Mapping[str, str]) -> Iterator[str]:
        """On a target they are meant to move, and the answer lists them."""
        if self._wanted.is_a_target or not self._files:
            return
        written = None if self._declared.interpreter or self._is_its_own_torch else self._written
        if written and (written.version or not written.admits(self._torch)):
            yield f"{self._files} asks for {replace(written, marker='')}, and the matrix overrides that"
        now = {pin.name: pin.version for pin in pins if pin.version and pin.name != "torch"}
        now |= {name: version for name, version in present.items() if torch_family.is_a_cuda_wheel(name)}
        firm = {extra.need.name for extra in self._wanted.extras}
        moved = [
            f"{need.name}{need.specifier} to {version}"
            for need in self._declared.needs
            if (version := now.get(need.name)) and need.name not in firm and need.holds_on(self._python)
            if not need.admits(version, of_any_build=True)
        ]
        if moved:
            yield f"to fit torch {self._torch}, pins of {self._files} moved: {some_of(moved, 5)}"

    def of_condas_followers(self, followers: Sequence[Need], records: Sequence[CondaRecord]) -> Iterator[str]:
        has = {record["name"]: record["version"] for record in records}
        for pin in followers:
            if (version := has.get(str(pin.name))) and not pin.admits(version, of_any_build=True):
                yield f"conda-forge's {pin.name} {version} stands in for {pin.version}"

    def _is_a_special_build(self, torch: Need) -> bool:
        """An index that serves other packages too is taken for a mirror."""
        mirrors = {need.index for need in self._declared.needs if not torch_family.follows_torch(need.name)}
        origin = torch.url or torch.path or (None if torch.index in mirrors else torch.index)
        return bool(origin) and not is_pytorchs(origin)
