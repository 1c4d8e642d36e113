"""Find out whether a PyTorch upgrade changes your training. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, since every command and every actor imports this package.
_HOMES = {"run": "api", "qualify": "api", "Progress": "engine.progress", "Verdict": "core.verdicts"}
_HOMES |= dict.fromkeys(["load", "Run", "Qualification"], "api.results")
_HOMES |= dict.fromkeys(["InputError", "InfraError"], "core.errors")

if TYPE_CHECKING:
    from matrix.api import qualify as qualify
    from matrix.api import run as run
    from matrix.api.results import Qualification as Qualification
    from matrix.api.results import Run as Run
    from matrix.api.results import load as load
    from matrix.core.errors import InfraError as InfraError
    from matrix.core.errors import InputError as InputError
    from matrix.core.verdicts import Verdict as Verdict
    from matrix.engine.progress import Progress as Progress
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'matrix' has no attribute '{name}'")
        return getattr(import_module(f"matrix.{_HOMES[name]}"), name)
