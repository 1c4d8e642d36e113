"""What the scan makes of a name that one build of torch has, and another leaves out."""

import pytest
from indexes import python_with_torch
from support import write_files

from matrix.environments import scanned
from matrix.environments.cache import Cache
from matrix.environments.request import Environment
from matrix.scanning.order import Code

USES = b"import torch\ntorch._C._cuda_count\ntorch._C.Backend\ntorch.kernel\ntorch.gone\n"


def build(folder, cuda, names):
    python_with_torch(folder, "2.10.0")
    (package,) = folder.glob("lib/*/site-packages/torch")
    files = {
        "__init__.py": f"from .version import *\nfrom . import _C\n__version__ = '2.10.0'\n"
        f"if version.cuda: kernel = 1\n{names}",
        "version.py": f"__version__, cuda = '2.10.0', {cuda!r}",
        "_C/__init__.py": "_cuda_count = Backend = 1" if cuda and names else "",
        "_C/__init__.pyi": "class Backend: ...\ndef gone(): ...",
    }
    write_files(package, files)
    return Environment(str(folder / "bin/python"), "python", {})


@pytest.mark.parametrize(("cuda", "lines", "gaps"), [(None, [5], 1), ("12.8", [2, 3, 5], 0)])
def test_only_a_build_with_the_same_parts_shows_that_such_a_name_is_gone(tmp_path, cuda, lines, gaps):
    old, target = build(tmp_path / "old", "12.8", "gone = 1"), build(tmp_path / "new", cuda, "")
    result = scanned.scan(
        Cache(tmp_path / "cache"), Code({"a.py": USES}, None, []), old, target, target.python, ()
    )
    assert ([each.line for each in result.found], len(result.gaps)) == (lines, gaps)
