"""Did the target really run on the packages that were to change?"""

from collections.abc import Iterator

from matrix.core.text import listed
from matrix.environments.torch_family import is_a_cuda_library
from matrix.store.decisions import ChangeKind
from matrix.store.results import Build
from matrix.upgrade.pairs import Comparison
from matrix.upgrade.question import Answer, Finding, Question


def answer(comparison: Comparison) -> Iterator[Answer]:
    ran = [
        (pair, pair.old.build, pair.new.build)
        for pair in comparison.pairs
        if pair.old.build and pair.new.build
    ]
    backends = comparison.after.run.backends
    on_a_gpu = any(
        backends[pair.new.backend].device == "cuda" for pair, _, _ in ran if pair.new.backend in backends
    )
    for pair, old, new in {pair.new.scenario: (pair, old, new) for pair, old, new in ran}.values():
        libraries = [name for name in new.upgraded if is_a_cuda_library(name)]
        same = [name for name in new.upgraded if new.packages.get(name) == old.packages.get(name, "")]
        if libraries and not on_a_gpu:
            detail = f"{listed(libraries)} serves only GPUs, and no cell ran on one"
        elif libraries and new.source == "python":
            detail = f"{listed(libraries)} cannot be changed in an interpreter of your own; name a release"
        elif (untried := _untried(old, new)) and pair.old.torch_version == pair.new.torch_version:
            way_out = "--upgrade" if any(map(is_a_cuda_library, untried)) else "--source pypi"
            detail = (
                f"the build of torch has its own {listed(untried)}, so that change did not run; try {way_out}"
            )
        elif same and same == new.upgraded and pair.old.torch_version == pair.new.torch_version:
            detail = f"the upgrade changes nothing: both sides have {same[0]} {new.packages[same[0]]}"
        else:
            continue
        yield Finding(pair, "incomplete", ChangeKind.UNJUDGED, detail)


def _untried(old: Build, new: Build) -> list[str]:
    """Those that the sides ask for in different versions, where the target has yet another."""
    was = old.packages | old.not_installed
    return [
        name for name, asked in new.not_installed.items() if name in new.packages and asked != was.get(name)
    ]


QUESTION = Question("packages", "Regressions", answer)
