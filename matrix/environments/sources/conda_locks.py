"""The target of a conda project, as the project would declare it. What stood in here is left out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name

from matrix.environments import conda_channels, existing, torch_family
from matrix.environments.sources.source import Files, Target, as_requirements
from matrix.spec.conda_needs import CondaNeed
from matrix.spec.needs import Need


def as_environment_file(target: Target, document: Mapping[str, Any], depth: int) -> str:
    """Rewrite the project's own `document`, which lies that many folders deep in it."""
    adopted = _Adopted(target, is_a_list=False)
    needs: list[object] = list(adopted.conda_lines())
    if adopted.pips:
        pins = [_from_below(pin, depth) for pin in adopted.pips]
        lines = as_requirements(replace(target, pins=pins))["requirements.txt"].replace("\\\n", "")
        needs.append({"pip": [" ".join(line.split()) for line in lines.splitlines()]})
    about = {key: value for key, value in document.items() if key not in ("prefix", "dependencies")}
    channels, asked = document.get("channels") or [], target.declared.conda
    has_forge = channels and conda_channels.searched(asked) == asked.places
    about["channels"] = channels if has_forge else [*channels, conda_channels.FORGE]
    return yaml.safe_dump(about | {"dependencies": needs}, sort_keys=False, width=1000)


def as_list(target: Target, name: str) -> Files:
    """As `conda list --export` has it. That has no place for what pip gets from a URL or a folder."""
    adopted = _Adopted(target, is_a_list=True)
    lines = ["# conda create --channel conda-forge --name NAME --file THIS_FILE", *adopted.conda_lines()]
    lines += [f"{pin.name}={pin.version}=pypi_0" for pin in adopted.pips if pin.specifier]
    files = {name: "\n".join(lines) + "\n"}
    if others := [pin for pin in adopted.pips if not pin.specifier]:
        files["pip-requirements.txt"] = as_requirements(replace(target, pins=others))["requirements.txt"]
    return files


def _from_below(pin: Need, depth: int) -> Need:
    return replace(pin, path=str(Path(*[".."] * depth, pin.path))) if pin.path else pin


class _Adopted:
    def __init__(self, target: Target, is_a_list: bool) -> None:
        self._conda, self._upgraded, self._is_a_list = target.declared.conda, target.upgraded, is_a_list
        self._asked = {need.name: need for need in self._conda.needs}
        self._of_pip = {need.name for need in target.declared.needs}
        self._records = {record["name"]: record for record in target.base["conda"]}
        self._present = existing.versions(target.python)
        has_wheels = "pytorch" not in self._records
        is_pips = not self._conda.has_torch and "torch" in self._of_pip
        self._torch_is_pips = has_wheels or is_pips
        self._has_a_stand_in = not has_wheels and (is_pips or torch_family.wants_cuda(self._conda))
        self.pips = list(filter(self._is_pips, target.pins))

    def _is_pips(self, pin: Need) -> bool:
        if torch_family.is_a_cuda_wheel(pin.name):
            return pin.name in self._of_pip
        if torch_family.follows_torch(pin.name):
            return self._torch_is_pips or pin.name not in ("torch", *self._records)
        return pin.name in self._of_pip or not pin.version or self._present.get(str(pin.name)) != pin.version

    def conda_lines(self) -> Iterator[str]:
        """Pin what the project or the upgrade names. A list of builds stays whole, unless one stood in."""
        if self._is_a_list and all(need.build for need in self._conda.needs) and not self._has_a_stand_in:
            for name, record in self._records.items():
                yield self._line(CondaNeed(name, f"=={record['version']}", record["build"]))
            return
        replaced = {pin.name for pin in self.pips} - self._of_pip
        upgraded = (name for name in self._records if canonicalize_name(name) in self._upgraded)
        for name in dict.fromkeys(["python", *self._asked, "pytorch", *upgraded]):
            if torch_family.is_of_condas_torch(name) or name in replaced:
                continue
            if self._torch_is_pips and name in ("pytorch", *torch_family.FOLLOWERS):
                continue
            if name in self._records:
                version = self._records[name]["version"]
                yield self._line(
                    self._torch(version) if name == "pytorch" else CondaNeed(name, f"{version}.*")
                )
            elif torch_family.is_condas_cuda(name):
                yield name  # the new torch decides its version

    def _torch(self, version: str) -> CondaNeed:
        """Where the project names no kind of build, conda goes on choosing one for each machine."""
        if self._has_a_stand_in:
            return CondaNeed("pytorch", f"=={version}", "cuda*")
        if any("cpu" in str(need) for need in self._conda.needs if need.is_torch or need.name == "cpuonly"):
            return CondaNeed("pytorch", f"=={version}", "cpu*")
        return CondaNeed("pytorch", f"{version}.*")

    def _line(self, need: CondaNeed) -> str:
        """A list has no other place for a channel."""
        key = self._records[need.name].get("channel")
        channel = next((each for each in self._conda.places if conda_channels.key(each) == key), None)
        is_tied = self._is_a_list or self._asked.get(need.name, need).channel
        return f"{channel}::{need}" if channel and is_tied else str(need)
