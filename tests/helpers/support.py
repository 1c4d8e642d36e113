"""Running the real command on scenarios that a test writes."""

import json
import os
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import forked
import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
OLD_TORCH, TORCH, NEW_TORCH = "2.1.2", "2.7.1", "2.13.0"
COMMAND = [sys.executable, "-m", "matrix"]
PRELUDE = """\
import os, sys, time
import torch
import torch.distributed as dist
dist.init_process_group(os.environ["MATRIX_BACKEND"])
rank, world_size = dist.get_rank(), dist.get_world_size()
"""
# Two real bugs that are not the tests': an abort if a group is left alive, and a deadlock in destroying it
# while one of gloo's threads frees a tensor. A barrier that is kept alive holds on to them all.
EPILOGUE = """
if dist.is_initialized():
    (kept := dist.barrier(async_op=True)).wait()
    dist.destroy_process_group()
"""


def environment(**extra):
    """Never joins a cluster that happens to run on this machine."""
    return {**os.environ, "RAY_ADDRESS": "local", **extra}


def matrix(*arguments, cwd=None, env=None, stdin=None, timeout=900, ray=True):
    """`ray=False` halves the cost of a small run that installs no packages and is not about Ray."""
    arguments, variables = list(map(str, arguments)), environment(**(env or {}))
    if not any(name.startswith("PYTHON") for name in env or ()):  # only a new interpreter heeds those
        return forked.run(arguments, cwd, variables, stdin, timeout, ray)
    return subprocess.run(
        [*COMMAND, *arguments],
        cwd=cwd,
        env=variables,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def write_scenario(parent, name, code, prelude=PRELUDE, files=None, **keys):
    folder = Path(parent, name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scenario.yaml").write_text(yaml.safe_dump({"title": name, **keys}))
    script = prelude + textwrap.dedent(code)
    if PRELUDE in prelude and not script.endswith("os._exit(0)"):  # that must stay the last statement
        script += EPILOGUE
    for file, text in {"repro.py": script, **(files or {})}.items():
        (folder / file).write_text(text)
    return folder


def write_wheel(folder, python, build="own"):
    """A wheel named torch that leads to a real build, to spare the tests a download of gigabytes."""
    (site,) = python.parent.parent.glob("lib/python3.11/site-packages")
    path, info = (
        folder / f"torch-{TORCH}+{build}-cp311-cp311-linux_{os.uname().machine}.whl",
        f"torch-{TORCH}+{build}.dist-info",
    )
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("real-torch.pth", f"{site}\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {TORCH}+{build}\n")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp311-cp311-linux_x86_64\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    return path


@dataclass
class Finished:
    process: subprocess.CompletedProcess
    folder: Path

    @property
    def cells(self):
        return json.loads((self.folder / "results.json").read_text())["cells"]

    def cell(self, scenario, **axes):
        (found,) = [c for c in self.cells if c["scenario"] == scenario and axes.items() <= c.items()]
        return found

    def log(self, cell, rank=0, attempt=0):
        return (self.folder / cell["attempts"][attempt]["ranks"][rank]["log"]).read_text()


def run(out, *arguments, command="run", torch=TORCH, backend="gloo", world_size=2, **options):
    axes = ["--backend", backend, "--world-size", world_size, *(["--torch", torch] if torch else [])]
    process = matrix(command, "--out", out, *axes, *arguments, **options)
    assert (Path(out) / "results.json").exists(), process.stdout + process.stderr
    return Finished(process, Path(out))


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def write_files(folder, texts):
    """A text that begins with #! becomes a program."""
    for name, text in texts.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    return Path(folder)


def write_jobs(project, parent, jobs):
    """One scenario folder for each, all with that project."""
    for name, keys in jobs.items():
        text = yaml.safe_dump({"title": name, "project": str(project), **keys})
        write_files(parent, {f"{name}/scenario.yaml": text})
    return parent


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def qualified(out, *arguments, sides=(TORCH, NEW_TORCH), **options):
    """The finished command, and its qualification.json."""
    finished = run(
        out, "--from", sides[0], "--to", sides[1], *arguments, command="qualify", torch=None, **options
    )
    return finished, json.loads((finished.folder / "qualification.json").read_text())
