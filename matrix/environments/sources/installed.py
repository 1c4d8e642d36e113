"""An environment that is installed already, such as a project's .venv."""

import os
import re
from pathlib import Path

from matrix.environments import existing
from matrix.environments.sources.source import Source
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
        return Declared(constraints=(torch,), python=described.python, interpreter=str(python))

    @property
    def name(self) -> str:
        return re.sub(r"/bin/python[\d.]*$", "", super().name)

    @property
    def contents(self) -> object:
        return self.declared, self._described.contents
