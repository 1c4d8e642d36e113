"""Whether this machine reaches the places that builds come from."""

from collections.abc import Callable

from matrix.core.errors import InfraError
from matrix.environments import pypi
from matrix.environments.cache import Cache

MIRROR_VARIABLES = {"conda-forge": "MATRIX_CONDA_CHANNEL", "PyPI": "UV_DEFAULT_INDEX"}


def problems(cache: Cache) -> dict[str, str | None]:
    from matrix.environments import conda  # rattler is slow to import

    return {
        "conda-forge": _problem(lambda: conda.solve(cache, ["python 3.11.*"])),
        "PyPI": _problem(lambda: pypi.find_torch(cache, "", ["--refresh"])),
    }


def _problem(ask: Callable[[], object]) -> str | None:
    try:
        return None if ask() else "it lacks what we need"
    except (InfraError, OSError) as error:
        return str(error)[:200]
