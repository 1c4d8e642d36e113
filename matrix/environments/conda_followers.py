"""Add torchvision and its like to conda-forge's torch, beside which PyPI's builds do not load."""

from packaging.version import Version

from matrix.core.text import listed
from matrix.environments.cache import Cache
from matrix.environments.request import CondaRecord
from matrix.environments.uv import NoSolution
from matrix.spec.conda_needs import CondaPackages
from matrix.spec.needs import Need


def added(
    cache: Cache, has: list[CondaRecord], followers: list[Need], project: CondaPackages | None
) -> list[CondaRecord]:
    """Return the whole environment again, with the same Python and Python packages."""
    from matrix.environments import conda, conda_projects  # rattler is slow to import

    if project:
        return conda_projects.with_followers(cache, project, has, followers)
    same = [
        f"{record['name']} =={record['version']} {record['build']}"
        for record in has
        if record["name"] == "python" or any(each.split()[0] == "python" for each in record["depends"])
    ]
    versions = {pin.name: Version(str(pin.version)) for pin in followers}
    paired = [f"{name} {v.major}.{v.minor}.*" for name, v in versions.items()]
    # conda-forge may pair them one release apart. A far older one fits only by its loose metadata.
    near = [f"{name} >={v.major}.{max(v.minor - 1, 0)}" for name, v in versions.items()]
    for specs in (paired, near):
        if solved := conda.solve(cache, [*same, *specs]):
            return solved
    lacking = [spec for spec in near if not conda.solve(cache, [*same, spec])] or near
    of = {record["name"]: record["version"] for record in has}
    raise NoSolution(
        f"conda-forge has no {listed(lacking)} for its torch {of['pytorch']} on Python {of['python']}; "
        "--source pypi takes both from PyPI"
    )
