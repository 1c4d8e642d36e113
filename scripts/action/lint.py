"""Check the action with actionlint and shellcheck, which are installed from conda-forge on first use."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler
import yaml

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(sys.prefix, "linters")


def install() -> None:
    channel = os.environ.get("MATRIX_CONDA_CHANNEL", "conda-forge")
    virtual = rattler.VirtualPackage.detect()
    records = asyncio.run(
        rattler.solve([channel], ["actionlint 1.7.*", "shellcheck"], virtual_packages=virtual)
    )
    asyncio.run(rattler.install(records, TOOLS, show_progress=False))


def steps_as_a_workflow() -> str:
    """actionlint does not look into an action's steps, but it does into those of a workflow."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    job = {
        "runs-on": "ubuntu-latest",
        "outputs": {name: output["value"] for name, output in action["outputs"].items()},
        "steps": action["runs"]["steps"],
    }
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    return yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})


def main() -> int:
    if not all((TOOLS / "bin" / name).exists() for name in ("actionlint", "shellcheck")):
        install()
    env = os.environ | {"PATH": f"{TOOLS / 'bin'}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as repository:  # laid out as the example expects
        workflows, action = Path(repository, ".github/workflows"), Path(repository, "tools/torch-dist-matrix")
        for folder in (workflows, action, Path(repository, ".git")):
            folder.mkdir(parents=True)
        shutil.copy(ROOT / "action.yml", action)
        shutil.copy(ROOT / "examples" / "github-workflow.yml", workflows)
        (workflows / "action-steps.yml").write_text(steps_as_a_workflow())
        commands = [["actionlint"], ["shellcheck", str(ROOT / "scripts/action/step")]]
        return max(abs(subprocess.run(command, cwd=repository, env=env).returncode) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
