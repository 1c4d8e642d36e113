"""Find out whether a PyTorch upgrade changes your training. docs/python.md describes these names."""

from typing import TYPE_CHECKING

__all__ = [
    "InfraError",
    "InputError",
    "Progress",
    "Qualification",
    "Run",
    "Verdict",
    "load",
    "qualify",
    "run",
]

if TYPE_CHECKING:
    from matrix.api import InfraError, InputError, Progress, Qualification, Run, Verdict, load, qualify, run
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, since every command and every actor imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'matrix' has no attribute '{name}'")
        from matrix import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
