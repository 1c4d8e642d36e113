"""Scan code on this machine, with the packages and the two builds of torch that are installed here."""

import sys
from pathlib import Path

from packaging.version import Version

from matrix.environments import existing
from matrix.environments.cache import Cache
from matrix.environments.request import Environment
from matrix.scanning import process
from matrix.scanning.order import Code, Interpreter, Order, Result


def scan(
    cache: Cache, code: Code, old: Environment, target: Environment, python: str, layers: tuple[str, ...]
) -> Result:
    """`python` and `layers`: what the job gets on the target."""
    described = [existing.describe_interpreter(Path(each.python)) for each in (old, target)]
    sides = (
        Interpreter(each.python, each.folder is None, about.contents)
        for each, about in zip((old, target), described, strict=True)
    )
    order = Order(
        code, [*layers, *existing.site_folders(python)], next(sides), next(sides), str(cache.store("scans"))
    )
    is_newer = Version(described[1].python).release[:2] > sys.version_info[:2]
    return process.run(order, target.python if is_newer else sys.executable)
