"""The PyTorch releases known when this was written, so that planning needs no network."""

from matrix.spec.conditions import Release, release_of

_ON_CONDA_FORGE = """
1.6.0 1.7.1 1.8.0 1.9.0 1.9.1 1.10.0 1.10.2 1.11.0 1.12.0 1.12.1 1.13.0 1.13.1 2.0.0 2.1.0
2.1.2 2.3.0 2.3.1 2.4.0 2.4.1 2.5.1 2.6.0 2.7.0 2.7.1 2.8.0 2.9.1 2.10.0 2.12.1 2.13.0 2.14.1"""
_ONLY_ON_PYPI = """
1.4.0 1.5.0 1.5.1 1.7.0 1.8.1 1.10.1 2.0.1 2.1.1 2.2.0 2.2.1 2.2.2 2.5.0 2.9.0 2.11.0 2.12.0
2.14.0 2.15.0 2.16.0"""


def _releases(text: str) -> list[Release]:
    return [release for word in text.split() if (release := release_of(word))]


ON_CONDA_FORGE = frozenset(_releases(_ON_CONDA_FORGE))
KNOWN = sorted([*ON_CONDA_FORGE, *_releases(_ONLY_ON_PYPI)])

PYTHONS = ("3.11", "3.12", "3.13", "3.10", "3.14", "3.9", "3.8", "3.7")  # the most widely built for first
# A Python of the release's own time comes first: torch 1.13.1 installs on 3.11, but breaks there.
_PYTHONS = [
    ((2, 14, 0), ("3.12", "3.13", "3.14", "3.11")),
    ((2, 2, 0), ("3.11", "3.12", "3.10")),
    ((2, 0, 0), ("3.10", "3.9", "3.11")),
    ((1, 10, 0), ("3.9", "3.8")),
    ((1, 6, 0), ("3.8", "3.7")),
    ((0, 0, 0), ("3.7",)),
]
# The minor versions of Python 3 that a release's wheels are built for, and where conda-forge has fewer.
_WHEELS_FOR = [
    ((2, 15, 0), range(11, 15)),
    ((2, 9, 0), range(10, 15)),
    ((2, 5, 0), range(9, 14)),
    ((2, 2, 0), range(8, 13)),
    ((2, 0, 0), range(8, 12)),
    ((1, 11, 0), range(7, 11)),
]
_ON_CONDA_FORGE_FOR: dict[Release, range] = {
    (2, 9, 1): range(10, 14),
    (2, 12, 1): range(11, 12),
    (2, 13, 0): range(11, 13),
    (2, 14, 1): range(13, 14),
}


def built_for(release: Release, on_conda_forge: bool) -> list[str]:
    minors = next((minors for since, minors in _WHEELS_FOR if release >= since), None)
    if minors is None:
        return list(pythons_for(release))
    return [f"3.{minor}" for minor in (on_conda_forge and _ON_CONDA_FORGE_FOR.get(release)) or minors]


def minor_of(python: str) -> str:
    return ".".join(python.split(".")[:2])


def pythons_for(release: Release) -> tuple[str, ...]:
    return next(pythons for since, pythons in _PYTHONS if release >= since)


def companions(release: Release) -> list[str]:
    """What torch uses without declaring it, in syntax that both conda and pip read."""
    if release < (2, 3, 0):
        return ["numpy <2", "setuptools <70", "packaging", "wheel"]  # it imports pkg_resources.packaging
    return ["numpy", "setuptools", "packaging", "wheel"]


def megabytes(source: str, release: Release | None) -> tuple[int, int]:
    """Estimate what a build downloads, and what it takes on disk."""
    if source == "conda":
        return 300, 1500
    if release is not None and release < (1, 13, 0):
        return 800, 2000
    return 3000, 6000
