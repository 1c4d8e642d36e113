"""Run a `matrix` command on the head of a cluster.

    ray submit cluster.yaml scripts/submit.py -- run --nodes 2
    ray job submit --working-dir scripts -- python submit.py run --nodes 2

Ray turns every failure into exit 1, so the real code is printed last and kept in the run folder.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

import yaml

from matrix.cli.main import invoke
from matrix.core.errors import ExitCode, InputError, RunFolderError
from matrix.store import folder as folders

EXIT_CODE_FILE = "exit-code"
_LAUNCHER_CONFIG = Path("~/ray_bootstrap_config.yaml")
_MEANINGS = {
    "run": {ExitCode.OK: "no surprise", ExitCode.SURPRISE: "a surprise"},
    "qualify": {ExitCode.OK: "go", ExitCode.SURPRISE: "no-go"},
    "bisect": {ExitCode.OK: "answered"},
}


def promised_nodes() -> int:
    """The head, and the workers that `ray up` starts after it has returned."""
    try:
        config = yaml.safe_load(_LAUNCHER_CONFIG.expanduser().read_text())
    except FileNotFoundError:
        return 1
    return 1 + sum(
        int(kind.get("min_workers", 0)) for kind in config.get("available_node_types", {}).values()
    )


def run_folder(arguments: list[str]) -> Path:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--resume", action="store_true")
    given = parser.parse_known_args(arguments)[0]
    if given.out:
        return Path(given.out).expanduser().absolute()
    # In the home folder, because Ray deletes a job's working directory.
    here = os.getcwd()
    os.chdir(Path.home())
    try:
        return (folders.latest_folder() if given.resume else folders.make_folder(None)).absolute()
    finally:
        os.chdir(here)


def run(command: str, arguments: list[str]) -> int:
    folder = run_folder(arguments)
    (folder / EXIT_CODE_FILE).unlink(missing_ok=True)
    # The user's own flags come later, and so they win.
    address = os.environ.get("RAY_ADDRESS", "auto")
    defaults = ["--address", address, "--min-nodes", str(promised_nodes()), "--out", str(folder)]
    code = invoke([command, *defaults, *arguments])
    folders.write_whole(folders.make_folder(folder) / EXIT_CODE_FILE, f"{code}\n")
    paths = shlex.join([f"{folder}/", f"{folders.DEFAULT_PARENT / folder.name}/"])
    print(
        f"\nTo fetch the results:\n  mkdir -p {folders.DEFAULT_PARENT} && ray rsync-down cluster.yaml {paths}"
    )
    return code


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in _MEANINGS or {"-h", "--help"} & set(arguments[1:2]):
        return invoke(arguments)
    try:
        code = ExitCode(run(arguments[0], arguments[1:]))
    except (InputError, RunFolderError, OSError) as error:
        print(f"matrix: error: {error}", file=sys.stderr)
        code = ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.INCOMPLETE
    meaning = _MEANINGS[arguments[0]].get(code, code.name.lower().replace("_", " "))
    print(f"matrix exit code: {code.value} ({meaning})")
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
