"""A project as it is at a commit. Nothing of the user's repository is changed, not even its index."""

import functools
import os
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from matrix.core.errors import InputError
from matrix.spec.project import Project

NOW, GIT = "project", "git:"
_SUBMODULE = "160000"


@dataclass(frozen=True, eq=False)
class _Checkout(Project):
    real: Project
    lifetime: tempfile.TemporaryDirectory[str]

    @property
    def targets(self) -> dict[str, str]:
        return self.real.targets

    @cached_property
    def _tracked(self) -> set[str]:
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*")}


def is_a_state(text: str) -> bool:
    return text == NOW or text.startswith(GIT)


@functools.cache
def project_at(project: Project, state: str | None) -> Project:
    """Return the project in a state: as it is now, or at `git:REF`. Linked paths stay as they are now."""
    if not (state and state.startswith(GIT)):
        return project
    lifetime = tempfile.TemporaryDirectory(prefix="matrix-commit-")
    folder = Path(lifetime.name).resolve() / (project.folder.name or "project")
    try:
        _check_out(project.folder, state.removeprefix(GIT), folder, project.links)
    except FileNotFoundError:
        raise InputError(f"{state}: needs git, which is not on PATH") from None
    except subprocess.CalledProcessError as error:
        said = error.stderr.strip().removeprefix("fatal: ").partition("\n")[0]
        said = (
            "there is no such commit here; a shallow clone must fetch it"
            if "single revision" in said
            else said
        )
        raise InputError(f"{state}: cannot read {project.folder} at that commit: {said}") from None
    return _Checkout(folder, project.links, project, lifetime)


def _check_out(source: Path, ref: str, folder: Path, left_out: tuple[str, ...] = ()) -> None:
    """`git archive` would not do: it leaves out what is marked export-ignore, and submodules."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="matrix-index-") as scratch:

        def git(*words: str, at: Path | str = source, given: str | None = None) -> str:
            env = {**os.environ, "GIT_INDEX_FILE": f"{scratch}/index", "LC_ALL": "C"}
            words = ("git", "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", *words)
            said = subprocess.run(
                words, cwd=at, env=env, input=given, capture_output=True, check=True, errors="surrogateescape"
            )
            return said.stdout

        commit = git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
        top, inside, _ = git("rev-parse", "--show-toplevel", "--show-prefix").split("\n")
        git("read-tree", f"{commit}:{inside}", at=top)
        rows = [
            row.replace("\t", " ", 1).split(" ", 3) for row in git("ls-files", "-sz", at=top).split("\0")[:-1]
        ]
        rows = [row for row in rows if not any(f"{row[3]}/".startswith(f"{link}/") for link in left_out)]
        files = "".join(f"{name}\0" for mode, _, _, name in rows if mode != _SUBMODULE)
        git("checkout-index", "-z", "--stdin", f"--prefix={folder}/", at=top, given=files)
    for mode, recorded, _, name in rows:
        if mode == _SUBMODULE and (source / name / ".git").exists():
            _check_out(source / name, recorded, folder / name)
