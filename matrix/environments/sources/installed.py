"""An environment that is installed already, such as a project's .venv."""

import os
import re
from dataclasses import replace
from pathlib import Path

from matrix.environments import conda_channels, conda_meta, existing
from matrix.environments.inheriting import Inheritance
from matrix.environments.sources import conda_locks
from matrix.environments.sources.source import Files, Source, Target
from matrix.environments.torch_family import follows_torch, is_a_cuda_wheel
from matrix.spec.conda_needs import CondaNeed, CondaPackages
from matrix.spec.declared import Declared
from matrix.spec.needs import Need


class InstalledEnvironment(Source):
    usual_names = (".venv", "venv", "env")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_dir() or (path.name.startswith("python") and os.access(path, os.X_OK))

    def read(self) -> Declared:
        python = existing.interpreter_in(self.path)
        self._described = described = existing.describe_interpreter(python)
        torch = Need("torch", f"==={described.torch}")
        return Declared(
            constraints=(torch,), python=described.python, interpreter=str(python), conda=_condas(str(python))
        )

    def satisfies(self, files: Declared) -> bool:
        has = existing.versions(str(self.declared.interpreter))
        named = (need for need in files.needs if need.name and not need.is_a_folder)
        # A CPU build may stand where the files pin a CUDA one.
        asked = (n for n in named if n.holds_on(self._described.python) and not is_a_cuda_wheel(n.name))
        return all(
            (version := has.get(str(need.name))) and need.admits(version, of_any_build=True) for need in asked
        )

    def target_lock(self, target: Target) -> Files:
        if not (self.declared.conda and target.base["conda"]):
            return super().target_lock(target)
        kept = Inheritance(str(self.declared.interpreter), only_pips=True).versions
        moved = {pin.name for pin in target.pins}
        inherited = (
            Need(name, f"=={v}") for name, v in kept.items() if not (name in moved or follows_torch(name))
        )
        return conda_locks.as_list(replace(target, pins=[*target.pins, *inherited]), "conda-list.txt")

    @property
    def name(self) -> str:
        return re.sub(r"/bin/python[\d.]*$", "", super().name)

    @property
    def contents(self) -> object:
        return self.declared, self._described.contents


def _condas(python: str) -> CondaPackages:
    needs = tuple(CondaNeed.parse(package.url) for package in conda_meta.packages(python))
    return conda_channels.as_configured(CondaPackages(needs)) if needs else CondaPackages()
