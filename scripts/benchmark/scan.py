"""Whether the scan finds breaks that were reported in public, what else it finds, and how long it takes.

For the breaks alone: PYTHONPATH=scripts .venv/bin/python -m benchmark.scan DIR
"""

import json
import linecache
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from benchmark.ways import MATRIX, seconds_of
from uv import find_uv_bin

from matrix.environments.cache import Cache

BREAKS = Path(__file__).with_name("api_breaks.yaml")
FRAMEWORKS = ["deepspeed", "megatron-core", "pytorch-lightning", "accelerate", "timm", "transformers"]
FRAMEWORKS += ["mmengine", "skrl"]


def find_the_breaks(scratch: Path) -> None:
    """Each package is scanned as a project, so that its old dependencies need not be installed."""
    cases, found = yaml.safe_load(BREAKS.read_text()), 0
    for case in cases:
        folder, top = scratch / case["name"], case["at"].partition("/")[0]
        _fetch(case, whole := scratch / f"{case['name']}-whole")
        shutil.copytree(whole / top, folder / top, dirs_exist_ok=True)
        ahead = _scan(folder, case["from"], case["to"])
        is_found = any((each["at"], each["kind"]) == (case["at"], case["kind"]) for each in ahead)
        found += is_found
        print(
            f"  {case['name']}: {'found' if is_found else 'MISSED'}, among {len(ahead)} findings", flush=True
        )
    print(f"scan: {found} of {len(cases)} reported breaks were found")


def list_in_current_releases(scratch: Path, old: str, target: str) -> None:
    """Whether a finding is true takes a reader, so each is printed with its line."""
    for name in FRAMEWORKS:
        _fetch({"code": name}, folder := scratch / f"{name}-current")
        ahead = _scan(folder, old, target)
        print(f"{next(folder.glob('*.dist-info')).stem}: {len(ahead)} findings")
        for finding in ahead:
            file, _, number = finding["at"].rpartition(":")
            line = linecache.getline(str(folder / file), int(number)).strip()
            print(f"  {finding['kind']} {finding['name']} at {finding['at']}\n    {line}", flush=True)


def _scan(folder: Path, old: str, target: str) -> list[dict[str, str]]:
    command = [*MATRIX, "scan", str(folder), "--from", old, "--to", target, "--format", "json"]
    return list(json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["ahead"])


def _fetch(case: dict[str, str], folder: Path) -> None:
    if folder.exists():
        return
    if "commit" in case:
        subprocess.run(["git", "clone", "-q", "--no-checkout", case["code"], folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "-q", case["commit"]], check=True)
    else:
        options = ["--quiet", "--no-deps", "--python", sys.executable, "--target", str(folder)]
        subprocess.run([find_uv_bin(), "pip", "install", *options, case["code"]], check=True)


def time_with_transformers(scratch: Path, old: str, target: str) -> None:
    """The environments are built, and nothing is left of earlier scans."""
    (project := scratch / "with-transformers").mkdir(exist_ok=True)
    (project / "requirements.txt").write_text("transformers\naccelerate\n")
    code = "import torch, transformers\n\nclass Trainer(transformers.Trainer): pass\n"
    (project / "train.py").write_text(code)
    command = [*MATRIX, "scan", str(project), "--from", old, "--to", target]
    seconds_of(command, False)
    shutil.rmtree(Cache().store("scans"))
    first, second = seconds_of(command, False), seconds_of(command, False)
    (project / "train.py").write_text(f"{code}torch.nn.Linear(1, 1).state_dict(keep_vars=True)\n")
    edited = seconds_of(command, False)
    print(f"scan with transformers: {first:.1f} s, then {second:.1f} s, and {edited:.1f} s after an edit")


if __name__ == "__main__":
    find_the_breaks(Path(sys.argv[1]).resolve())
