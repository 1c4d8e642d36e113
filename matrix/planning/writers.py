"""Which builds write and read the checkpoints of a run."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from matrix.environments import releases
from matrix.environments.request import TorchRequest
from matrix.planning.pythons import comes_from_conda, offered
from matrix.planning.torches import TorchResolver
from matrix.spec.axes import TorchEntry
from matrix.spec.fields import values_among


def named_writers(
    texts: Sequence[str], torches: Collection[TorchRequest], resolver: TorchResolver
) -> list[TorchRequest]:
    """From `--param written_by=`. A writer need not be one of the run's own torches."""
    known = {torch.label: torch for torch in torches}
    found = []
    for name in dict.fromkeys(name for text in texts for name in values_among(text, known)):
        found += [known[name]] if name in known else resolver.resolve([TorchEntry(label=name)])
    return list({torch.label: known.get(torch.label, torch) for torch in found}.values())


def on_one_python(torches: Collection[TorchRequest]) -> dict[TorchRequest, TorchRequest]:
    """Move the builds to one Python, since a change of Python can break a checkpoint's pickle too.

    The choice is the Python that most of them are built for, and then the one that adds least to download.
    """
    offers = {torch: _pythons(torch) for torch in torches}

    def merit(python: str) -> tuple[int, int]:
        moved = (torch for torch, offer in offers.items() if python in offer[1:])
        cost = sum(
            releases.megabytes("conda" if comes_from_conda(each) else "pypi", each.release)[0]
            for each in moved
        )
        return sum(python in offer for offer in offers.values()), -cost

    chosen = max(sorted({python for offer in offers.values() for python in offer}), key=merit, default=None)
    return {
        torch: replace(torch, python_preferred=chosen)
        if _is_free(torch)
        and sum(map(bool, offers.values())) > 1
        and chosen in _pythons(torch, anywhere=True)[1:]
        else torch
        for torch in torches
    }


def _is_free(torch: TorchRequest) -> bool:
    return bool(torch.release and not torch.python_version and torch.source in ("auto", "conda", "pypi"))


def _pythons(torch: TorchRequest, anywhere: bool = False) -> list[str]:
    if _is_free(torch):
        return offered(torch, anywhere)
    return [releases.minor_of(torch.python_version)] if torch.python_version else []
