"""Which Python a project's sides get."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from matrix.core.errors import InputError
from matrix.environments import releases
from matrix.environments.request import TorchRequest


def on_their_python(
    torches: Sequence[TorchRequest], asked: str | None, admitted: str, files: str
) -> list[TorchRequest]:
    """Give all one Python: the one `asked` for, or else the likeliest that the files admit.

    A torch that has no build for it gets the nearest that it has, since torch has outgrown that Python.
    """
    allowed = admitted_by(admitted, files)
    fixed = [torch.python_version for torch in torches if torch.python_version]
    shared = asked or next(iter(fixed), None) or _likeliest(torches, allowed, admitted, files)
    return [_on(torch, shared, allowed) if is_free(torch) else torch for torch in torches]


def admitted_by(specifier: str, files: str) -> list[str]:
    try:
        wanted = SpecifierSet(specifier)
    except InvalidSpecifier:
        raise InputError(f"{files}: '{specifier}' is not a range of Python versions") from None
    named = [each.version for each in wanted]
    patches = {
        python: [f"{python}.99", *(v for v in named if releases.minor_of(v) == python)]
        for python in releases.PYTHONS
    }
    return [python for python, some in patches.items() if any(wanted.contains(v.rstrip(".*")) for v in some)]


def is_free(torch: TorchRequest) -> bool:
    return not torch.python_version and torch.source not in ("python", "wheel")


def offered(torch: TorchRequest, anywhere: bool = False) -> list[str]:
    """List the Pythons that its likely source builds it for, its usual one first."""
    release = torch.release or releases.KNOWN[-1]
    built = releases.built_for(release, comes_from_conda(torch) and not anywhere)
    return [python for python in dict.fromkeys([*releases.pythons_for(release), *built]) if python in built]


def comes_from_conda(torch: TorchRequest) -> bool:
    return torch.source in ("auto", "conda") and not torch.cuda and torch.release in releases.ON_CONDA_FORGE


def _likeliest(torches: Sequence[TorchRequest], allowed: list[str], admitted: str, files: str) -> str:
    free = [torch for torch in torches if is_free(torch)] or torches
    choices = [python for python in offered(free[0], anywhere=True) if python in allowed]
    if not choices:
        raise InputError(
            f"{files} needs Python {admitted}, and torch {free[0].version} has no build for that"
        )
    return max(
        choices,
        key=lambda p: [sum(p in offered(each, anywhere) for each in free) for anywhere in (True, False)],
    )


def _on(torch: TorchRequest, python: str, allowed: list[str]) -> TorchRequest:
    built = offered(torch, anywhere=True)
    if releases.minor_of(python) not in built and (torch.release or ()) >= (2, 0, 0):
        number = int(python.split(".")[1])
        python = min(built, key=lambda each: (each not in allowed, abs(int(each.split(".")[1]) - number)))
    # Its usual one needs no naming, so that the same build serves other runs.
    return torch if python == offered(torch)[0] else replace(torch, python_version=python)
