"""Both sides of an upgrade, built from a loopback index whose torches are only metadata."""

import contextlib
import os
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from indexes import python_with_torch, wheel

from matrix.environments import builder, packages
from matrix.environments.cache import Cache
from matrix.environments.request import Environment
from matrix.planning.plan import make_plan
from matrix.planning.software import software_of
from matrix.spec.project import write_entries

OLD, NEW = "2.10.0", "2.13.0"
# As on PyPI, the newer torch has outgrown a version of sympy, and has other CUDA wheels.
PUBLIC = {
    "torch": {
        OLD: ["sympy>=1", "triton==3.6.0", "nvidia-nccl-cu12==2.27.5"],
        NEW: ["sympy>=2", "triton==3.7.1", "nvidia-nccl-cu13==2.29.7"],
    },
    "torchvision": {"0.25.0": [f"torch=={OLD}"], "0.28.0": [f"torch=={NEW}"], "0.29.0": ["torch>=2.14"]},
    "torchcodec": {"0.10.0": [], "0.16.0": [], "1.0.0": []},
    "triton": {"3.6.0": [], "3.7.1": [], "3.8.0": []},
    "nvidia-nccl-cu12": {"2.27.5": []},
    "nvidia-nccl-cu13": {"2.29.7": []},
    "sympy": {"1": [], "2": [], "3": []},
    "tqdm": {"1": [], "2": []},
    "tokenizers": {"1": [], "2": []},
    "trainer": {"1": ["tokenizers==1", "torch"], "2": ["tokenizers==2", "torch"]},
    "serving": {"1": [f"torch=={OLD}"]},
}


def publish(folder, packages=PUBLIC):
    """Each wheel installs NAME.txt, which names the index's folder."""
    for name, versions in packages.items():
        for version, needs in versions.items():
            wheel(folder / name, name.replace("-", "_"), folder.name, version, needs)


def planned(project, **options):
    """The cells of the old side and of the target, for a job in that project."""
    given = {"shell_command": "true", "project": str(project), "backends": ["gloo"], "world_sizes": ["1"]}
    return make_plan(given | options, online=True).cells


def built(project, **options):
    """Do what a node does for both sides, but beside a torch that is only a version.

    Each side has `has` (the installed versions), `values` (of NAME.txt), `lock`, and the target `files`.
    """
    scratch, sides, old = Path(os.environ["MATRIX_CACHE_DIR"]).parent, [], {}

    def build(cache, request, cuda, lock, say):
        folder = scratch / f"torch-{request.version}"
        if request.source != "python" and not folder.exists():
            python_with_torch(folder, request.version)
        python = request.location or str(folder / "bin/python")
        return Environment(python, "python" if request.location else "pypi", {})

    with contextlib.closing(Cache()) as cache, mock.patch.object(builder, "build", build):
        for cell in planned(project, **options):
            torch, wanted, at_its_state, _ = software_of(cell)
            side = SimpleNamespace(torch=torch, has={}, values={}, lock={}, files={}, problem=None)
            sides.append(side)
            if not (layer := packages.Layer.of(build(cache, torch, None, None, print), torch, wanted)):
                continue
            copy = scratch / f"copy-{len(list(scratch.glob('copy-*')))}"
            write_entries(copy / "tree", at_its_state.entries)
            installed = packages.install(cache, layer, str(copy / "tree"), None, old, print)
            if wanted.is_a_target and wanted.files:
                side.files, side.problem = packages.target_lock(cache, layer, installed, str(copy / "tree"))
            if installed.lock["local"]:
                packages.install_local(cache, layer, installed, str(copy / "tree"), str(copy / "site"), print)
            folders = [installed.folder, str(copy / "site")]
            side.has = {
                each.name.replace("_", "-"): each.version for each in metadata.distributions(path=folders)
            }
            side.values = {file.stem: file.read_text() for at in folders for file in Path(at).glob("*.txt")}
            side.folder, side.lock = Path(installed.folder), installed.lock
            old = installed.lock
    return sides
