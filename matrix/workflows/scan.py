"""Scan a project on this machine. Nothing of the project's is run, and no Ray is started."""

import contextlib
import os
from typing import NamedTuple

from matrix.core.errors import InfraError, InputError
from matrix.core.url_secrets import without_secrets
from matrix.environments import scanned
from matrix.environments.cache import Cache, Say
from matrix.environments.request import PackageSet
from matrix.environments.sources.unbuilt import Unbuilt
from matrix.planning.plan import make_plan
from matrix.planning.scans import code_of
from matrix.planning.software import Software, software_of
from matrix.spec.options import Given
from matrix.store.ahead import Scan
from matrix.workflows.prebuilding import Prebuilder

_ONE_CELL = {"backends": ["gloo"], "world_sizes": [1]}


class Scanned(NamedTuple):
    scan: Scan
    old: str
    target: str


def scan(path: str, given: Given, say: Say) -> Scanned:
    """`path`: a project, or one script. It gets the environments that a job there would."""
    if "to" not in given:
        raise InputError("name the target with --to")
    if not os.path.exists(path := os.path.expanduser(path)):
        raise InputError(f"{path}: no such folder or file")
    if not (is_a_project := os.path.isdir(path)) and not path.endswith(".py"):
        raise InputError(f"{path}: is neither a folder nor a .py file")
    script = {"scenarios": [os.path.join(".", path)]}
    job = {"shell_command": "true", "project": path} if is_a_project else script
    plan = make_plan(given | _ONE_CELL | job, online=True, runs_builds=False)
    cells = [cell for cell in plan.cells if cell.scenario is plan.scenarios[0]]  # a config may name more
    if len(cells) != 2:
        raise InputError("--to: a scan takes one target")
    old, target = cells
    code, software, failure = code_of(target, is_a_project), software_of(target), None
    if not code.files and not software.packages:
        raise InputError(f"{path}: has no Python file, and names no package")
    with contextlib.closing(Cache()) as cache:
        builder = Prebuilder(cache, {}, say)
        before, after = (builder.install(Software(cell.torch, PackageSet()))[0] for cell in cells)
        try:
            installed = builder.install(software)[1]
        except InfraError as error:
            installed, failure = None, f"the dependencies, which cannot be installed for the target: {error}"
        python, layers = (installed.python, (installed.folder,)) if installed else (after.python, ())
        found = Scan.of(scanned.scan(cache, code, before, after, python, layers))
    files = software.packages.files
    unread = [
        f"the dependencies of {each}, which only its build would tell"
        for each in (files.unread if isinstance(files, Unbuilt) else ())
    ]
    found = found.model_copy(
        update={"failure": failure and without_secrets(failure), "not_covered": unread + found.not_covered}
    )
    return Scanned(found, old.torch.version or old.torch.label, target.torch.version or target.torch.label)
