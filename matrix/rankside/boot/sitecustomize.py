"""On PYTHONPATH of every rank, so that Python processes which a script starts are observed too."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import site
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def _load_rank_side() -> None:
    package = importlib.machinery.ModuleSpec("_matrix_rank", None, is_package=True)
    package.submodule_search_locations = [os.path.dirname(HERE)]
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    for name in ("patches", "hooks"):
        importlib.import_module(f"_matrix_rank.in_rank.{name}").install()


def _run_shadowed_sitecustomize() -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if sys.version_info >= (3, 7):  # noqa: UP036 (a script may start any Python)
    _load_rank_side()
if "MATRIX_PYTHON" in os.environ:  # the command of a job's that started this very interpreter
    sys.executable = os.environ.pop("MATRIX_PYTHON")
    # Its packages are on PYTHONPATH, where Python would not read their .pth files, as of `-e .`.
    for _folder in os.environ.pop("MATRIX_SITE_FOLDERS").split(os.pathsep):
        site.addsitedir(_folder)
_run_shadowed_sitecustomize()
