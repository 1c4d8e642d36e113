"""A job's project as a node keeps it. The host makes a snapshot, and a slot copies it for each attempt."""

import shutil
from pathlib import Path


def tree_in(snapshot: str) -> str:
    return f"{snapshot}/tree"


def packages_in(snapshot: str) -> str:
    """What was installed from the tree, if anything."""
    return f"{snapshot}/site"


def copy(snapshot: str, tree: str, packages: str) -> None:
    shutil.copytree(tree_in(snapshot), tree, symlinks=True)
    if Path(packages_in(snapshot)).is_dir():
        shutil.copytree(packages_in(snapshot), packages, symlinks=True)
        # An editable install leads to where it was made. It must lead to this copy.
        for path in (each for each in Path(packages).iterdir() if each.suffix in (".pth", ".py")):
            path.write_bytes(path.read_bytes().replace(tree_in(snapshot).encode(), tree.encode()))
