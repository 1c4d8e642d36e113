"""The shell in which a bare script was named. The script runs as it would from there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from matrix.core.errors import InputError
from matrix.spec.bundle import Bundle, Files

_PYTHONS_OWN = ("PYTHONPATH", "PYTHONWARNINGS", "PYTHONOPTIMIZE", "PYTHONSAFEPATH")


@dataclass(frozen=True)
class Copy:
    """For a node that lacks the user's folders."""

    files: dict[str, bytes]
    folder: str  # the working one, among the files
    script: str  # from there
    whole: bool  # False: only what the script names


@dataclass(frozen=True, eq=False)
class Shell:
    folder: Path
    script: Path  # as typed
    bundle: Bundle
    variables: dict[str, str]
    other_torches: list[str]  # entries taken off PYTHONPATH, since each would replace the torch under test

    @cached_property
    def copy(self) -> Copy:
        script = Path(os.path.abspath(self.folder / self.script))
        entries = self.variables.get("PYTHONPATH", "").split(os.pathsep)
        relative = [self.folder / entry for entry in entries if entry and not os.path.isabs(entry)]
        folders = [Path(os.path.abspath(path)) for path in (script.parent, self.folder, *relative)]
        root = Path(os.path.commonpath(folders))
        files = Files(root)
        files.add(script.parent / name for name in self.bundle.files)
        for folder in dict.fromkeys(filter(os.path.isdir, folders)):
            files.add_if_it_fits(folder, hidden=False)
        working = os.path.relpath(self.folder, root)
        contents = files.contents | {f"{working}/": b""}
        return Copy(contents, working, os.path.relpath(script, self.folder), whole=not files.left_out)


def shell_of(script: Path, bundle: Bundle, environ: Mapping[str, str]) -> Shell:
    if _holds_a_torch(os.path.dirname(os.path.realpath(script))):
        raise InputError(
            f"{script}: `import torch` would find the torch beside it, not the one under test; "
            "move the script to another folder"
        )
    return Shell(Path.cwd(), script, bundle, *python_variables(environ))


def python_variables(environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return Python's own variables, and the entries that had to be taken off PYTHONPATH."""
    variables = {name: environ[name] for name in _PYTHONS_OWN if environ.get(name)}
    entries = variables.get("PYTHONPATH", "").split(os.pathsep)
    others = [entry for entry in entries if "PYTHONPATH" in variables and _holds_a_torch(entry)]
    if others:
        variables["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry not in others)
    return variables, others


def _holds_a_torch(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("torch/__init__.py", "torch.py"))
