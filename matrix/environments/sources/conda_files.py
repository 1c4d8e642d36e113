"""A conda project: its environment.yml, or what `conda list` printed."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from matrix.environments import conda_channels
from matrix.environments.sources import conda_locks
from matrix.environments.sources.source import Files, Source, Target
from matrix.spec import conda_files, yamlfile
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
        depth = 0 if Path(self.name).is_absolute() else len(Path(self.name).parent.parts)
        return {self.path.name: conda_locks.as_environment_file(target, self._document, depth)}


class CondaList(Source):
    usual_names = ("conda-list.txt", "spec-file.txt", "conda-requirements.txt", "requirements.txt")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return conda_files.is_a_list(path)

    def read(self) -> Declared:
        return _completed(conda_files.read_list(self.path, self.project))

    def target_lock(self, target: Target) -> Files:
        return conda_locks.as_list(target, self.path.name)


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


def _plain(value: Any) -> Any:
    """Without the marks of our reader, which YAML's writer refuses."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value and str(value)
