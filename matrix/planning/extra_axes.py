"""What a scenario's `brings` adds to a run. An axis that the user has named is left as it is."""

from collections.abc import Collection, Sequence

from matrix.core.errors import InputError, did_you_mean
from matrix.environments import releases
from matrix.environments.request import TorchRequest
from matrix.planning.cells import ExtraAxes
from matrix.planning.torches import TorchResolver
from matrix.spec.axes import Backend, TorchEntry
from matrix.spec.conditions import release_of
from matrix.spec.config import known_backends
from matrix.spec.options import Options
from matrix.spec.scenario import Scenario


def extra_axes_of(
    scenario: Scenario,
    options: Options,
    resolver: TorchResolver,
    torches: Collection[TorchRequest],
    backends: Sequence[Backend],
) -> ExtraAxes:
    brings = scenario.definition.brings
    try:
        more_torches = [] if options.torch else _torches(brings.torch, options, resolver)
        more_backends = [] if options.backends else [_backend(name, options) for name in brings.backends]
    except InputError as error:
        raise InputError(f"{scenario.origin}: brings: {error}") from None
    there = {torch.version for torch in torches}
    return ExtraAxes(
        [torch for torch in more_torches if torch.version not in there],
        list({backend.name: backend for backend in more_backends if backend not in backends}.values()),
        () if options.world_sizes else brings.world_sizes,
    )


def _torches(names: Sequence[str], options: Options, resolver: TorchResolver) -> list[TorchRequest]:
    for name in names:
        if release_of(name) is None:
            raise InputError(f"torch: '{name}' is not a release such as 2.7.1")
    on_offer = [n for n in names if options.source != "conda" or release_of(n) in releases.ON_CONDA_FORGE]
    return resolver.resolve([TorchEntry(label=name) for name in on_offer])


def _backend(name: str, options: Options) -> Backend:
    known = known_backends(*options.backends)
    if name not in known:
        raise InputError(f"unknown backend '{name}'{did_you_mean(name, known)}")
    return known[name]
