"""A conda project: its environment.yml, or what `conda list` printed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name

from matrix.environments import conda_channels, pypi, torch_family
from matrix.environments.sources.source import Files, Source, Target, as_requirements
from matrix.spec import conda_files, yamlfile
from matrix.spec.conda_needs import CondaNeed
from matrix.spec.declared import Declared
from matrix.spec.needs import Need


class EnvironmentFile(Source):
    usual_names = ("environment.yml", "environment.yaml", "env.yml", "env.yaml", "conda.yml", "conda.yaml")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return conda_files.is_an_environment_file(path)

    def read(self) -> Declared:
        declared = conda_files.read_environment_file(self.path, self.project)
        self._document = _plain(yamlfile.load(self.path).data)
        return _completed(declared)

    def target_lock(self, target: Target) -> Files:
        adopted = _Adopted(target)
        needs: list[object] = list(map(_line, adopted.conda_needs(is_a_list=False)))
        if pins := adopted.pip_pins(self.path.parent.resolve(), self.project.resolve()):
            lines = as_requirements(replace(target, pins=pins))["requirements.txt"].replace("\\\n", "")
            needs.append({"pip": [" ".join(line.split()) for line in lines.splitlines()]})
        channels = self._document.get("channels") or []
        has_it = conda_channels.searched(own := self.declared.conda) == own.places and channels
        about = {key: value for key, value in self._document.items() if key not in ("prefix", "dependencies")}
        about["channels"] = channels if has_it else [*channels, conda_channels.FORGE]
        return {self.path.name: yaml.safe_dump(about | {"dependencies": needs}, sort_keys=False, width=1000)}


class CondaList(Source):
    usual_names = ("conda-list.txt", "spec-file.txt", "conda-requirements.txt", "requirements.txt")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return conda_files.is_a_list(path)

    def read(self) -> Declared:
        return _completed(conda_files.read_list(self.path, self.project))

    def target_lock(self, target: Target) -> Files:
        """As `conda list --export` has it. That has no place for what pip gets from a URL or a folder."""
        adopted = _Adopted(target)
        lines = ["# conda create --channel conda-forge --name NAME --file THIS_FILE"]
        lines += map(_line, adopted.conda_needs(is_a_list=True))
        pins = adopted.pip_pins(self.project, self.project)
        lines += [f"{pin.name}={pin.version}=pypi_0" for pin in pins if pin.specifier]
        others = [pin for pin in pins if not pin.specifier]
        more = as_requirements(replace(target, pins=others))["requirements.txt"] if others else None
        return {self.path.name: "\n".join(lines) + "\n"} | ({"pip-requirements.txt": more} if more else {})


def _completed(declared: Declared) -> Declared:
    """Say what conda's packages ask of torch and of Python, as every other source does."""
    conda = conda_channels.as_configured(declared.conda)
    torches = [Need("torch", need.specifier) for need in conda.needs if need.is_torch]
    cuda = (
        re.match(r"==(\d+)\.(\d+)", need.specifier) for need in conda.needs if need.name == "pytorch-cuda"
    )
    tag = next((f"+cu{found[1]}{found[2]}" for found in cuda if found), "")
    torches = [replace(need, specifier=need.specifier + tag) if need.version else need for need in torches]
    pythons = ",".join(filter(None, (need.specifier for need in conda.needs if need.name == "python")))
    minor = re.match(r"==(3\.\d+)", pythons)  # conda chooses the patch
    needs = (*declared.needs, *torches)
    return replace(
        declared, needs=needs, conda=conda, python=minor and minor[1], pythons="" if minor else pythons
    )


class _Adopted:
    """The target as the project would declare it: for a GPU if it did so, whatever stood in here."""

    def __init__(self, target: Target) -> None:
        self._target, self._asked = target, target.declared.conda
        self._records = {record["name"]: record for record in target.base["conda"]}
        has_wheels = "pytorch" not in self._records
        is_pips = not self._asked.has_torch and any(need.name == "torch" for need in target.declared.needs)
        self._torch_is_pips = has_wheels or is_pips
        self._has_a_stand_in = not has_wheels and (is_pips or torch_family.wants_cuda(self._asked))

    @cached_property
    def _present(self) -> dict[str, str]:
        return pypi.installed(self._target.cache, self._target.python)

    def pip_pins(self, folder: Path, project: Path) -> list[Need]:
        """What conda does not supply. A path starts at that folder."""
        named = {need.name for need in self._target.declared.needs}
        pins = []
        for pin in self._target.pins:
            if torch_family.follows_torch(pin.name) and not pin.is_a_folder:
                is_of_a_wheel = torch_family.is_a_cuda_wheel(pin.name)
                is_condas = pin.name == "torch" or pin.name in self._records
                is_pips = pin.name in named if is_of_a_wheel else self._torch_is_pips or not is_condas
            else:
                is_pips = (
                    pin.name in named or self._present.get(str(pin.name)) != pin.version or not pin.version
                )
            if is_pips and pin.path and not Path(pin.path).is_absolute() and folder.is_relative_to(project):
                pin = replace(pin, path=str(Path(*[".."] * len(folder.relative_to(project).parts), pin.path)))
            pins += [pin] if is_pips else []
        return pins

    def conda_needs(self, is_a_list: bool) -> Iterator[CondaNeed]:
        """Pin those that the project names or the upgrade did. A list of builds stays whole."""
        whole = is_a_list and all(need.build for need in self._asked.needs) and not self._has_a_stand_in
        asked = {need.name: need for need in self._asked.needs}
        channels = {conda_channels.key(each): each for each in self._asked.places}
        pips = {pin.name for pin in self.pip_pins(Path(), Path())} - {
            each.name for each in self._target.declared.needs
        }
        upgraded = [name for name in self._records if canonicalize_name(name) in self._target.upgraded]
        torch = [] if self._torch_is_pips else ["pytorch"]
        for name in self._records if whole else dict.fromkeys(["python", *asked, *torch, *upgraded]):
            record = self._records.get(name)
            if name == "pytorch" and record and torch and not whole:
                yield self._torch(record["version"])
            elif record and (
                whole or not (torch_family.is_of_condas_torch(name) or name in (*pips, "pytorch"))
            ):
                channel = channels.get(record.get("channel", ""), "")
                is_tied = is_a_list or (name in asked and asked[name].channel)
                version = f"=={record['version']}" if whole else f"{record['version']}.*"
                yield CondaNeed(name, version, record["build"] if whole else "", channel if is_tied else "")
            elif torch_family.is_condas_cuda(name) and not torch_family.is_of_condas_torch(name):
                yield CondaNeed(name)  # the new torch decides its version

    def _torch(self, version: str) -> CondaNeed:
        """Where the project names no kind of build, conda goes on choosing one for each machine."""
        if self._has_a_stand_in:
            return CondaNeed("pytorch", f"=={version}", "cuda*")
        if any("cpu" in str(need) for need in self._asked.needs if need.is_torch or need.name == "cpuonly"):
            return CondaNeed("pytorch", f"=={version}", "cpu*")
        return CondaNeed("pytorch", f"{version}.*")


def _line(need: CondaNeed) -> str:
    return f"{need.channel}::{need}" if need.channel else str(need)


def _plain(value: Any) -> Any:
    """Without the marks of our reader, which YAML's writer refuses."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value and str(value)
