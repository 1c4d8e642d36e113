"""The files that their owner keeps to themselves."""

import os
import shutil
import stat
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path

from matrix.spec import ignoring


def private_among(folder: Path, names: Collection[str]) -> set[str]:
    return ignored_among(folder, names) | {name for name in names if not _others_may_read(folder, name)}


def ignored_among(folder: Path, names: Collection[str]) -> set[str]:
    """Pick those that git ignores, where they stand or where they lead, even if they were added by force."""
    real = folder.resolve()

    @cache
    def rules_within(each: Path) -> ignoring.Rules:
        is_a_root = os.path.exists(each / ".git")
        above = [] if is_a_root or each == each.parent else rules_within(each.parent)
        # With no repository, the script's folder is the likeliest root of one, and any above it may be.
        if is_a_root or (each == real and not _is_in_a_repository(real)):
            above = above + [
                (each, spec) for file in _exclude_files(each) for _, spec in ignoring.rules_in(each, file)
            ]
        return ignoring.rules_in(each, ".gitignore") + above

    @cache
    def is_ignored(path: Path) -> bool:
        if path == path.parent or os.path.exists(path / ".git"):
            return False
        return is_ignored(path.parent) or ignoring.is_ignored(path, path.is_dir(), rules_within(path.parent))

    return {name for name in names if is_ignored(real / name) or is_ignored((real / name).resolve())}


def _others_may_read(folder: Path, name: str) -> bool:
    """Whether all may read it. Folders shared with the script do not count: a home is often closed."""
    real, path = folder.resolve(), (folder / name).resolve()
    between = (each for each in path.parents if not real.is_relative_to(each))
    return bool(path.stat().st_mode & stat.S_IROTH) and all(
        each.stat().st_mode & stat.S_IXOTH for each in between
    )


def _is_in_a_repository(folder: Path) -> bool:
    return any(os.path.exists(each / ".git") for each in (folder, *folder.parents))


def _exclude_files(root: Path) -> list[str]:
    """The repository's, which a worktree keeps elsewhere, and then the user's."""
    default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
    return [
        _git(root, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude",
        _git(root, "config", "--path", "core.excludesFile") or default,
    ]


def _git(folder: Path, *words: str) -> str:
    if not shutil.which("git"):
        return ""
    return os.fsdecode(subprocess.run(["git", *words], cwd=folder, capture_output=True).stdout).strip()
