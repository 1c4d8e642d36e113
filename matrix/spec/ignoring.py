"""Git's ignore rules."""

import os
from pathlib import Path

from pathspec import GitIgnoreSpec

from matrix.core.text import decode

Rules = list[tuple[Path, GitIgnoreSpec]]  # each .gitignore with its folder, the innermost first


def rules_above(folder: Path) -> Rules:
    """Those of the repository that the folder is a part of."""
    chain = [folder, *folder.parents]
    root = next((at for at, each in enumerate(chain) if os.path.exists(each / ".git")), 0)
    above = [rule for each in chain[1 : root + 1] for rule in rules_in(each, ".gitignore")]
    rules = above + rules_in(chain[root], ".git/info/exclude")
    return [] if is_ignored(folder, True, rules) else rules  # then it is no part of it


def rules_in(folder: Path, name: str) -> Rules:
    if not os.path.isfile(folder / name):
        return []
    return [(folder, GitIgnoreSpec.from_lines(decode((folder / name).read_bytes()).splitlines()))]


def is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    slash = "/" if is_folder else ""
    rulings = (spec.check_file(f"{path.relative_to(base)}{slash}").include for base, spec in rules)
    return next((ruling for ruling in rulings if ruling is not None), False)
