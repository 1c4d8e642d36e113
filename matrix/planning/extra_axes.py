"""What a scenario's `brings` adds to a run. An axis that the user has named is left as it is."""

from collections.abc import Collection, Sequence

from matrix.core.errors import InputError, did_you_mean
from matrix.environments import releases
from matrix.environments.request import TorchRequest
from matrix.planning.cells import ExtraAxes
from matrix.planning.torches import TorchResolver
from matrix.spec.conditions import release_of
from matrix.spec.config import Backend, Config, TorchEntry, known_backends
from matrix.spec.scenario import Scenario


def extra_axes_of(
    scenario: Scenario,
    config: Config,
    resolver: TorchResolver,
    torches: Collection[TorchRequest],
    backends: Sequence[Backend],
) -> ExtraAxes:
    brings = scenario.definition.brings
    try:
        more_torches = [] if config.torch else _torches(brings.torch, config, resolver)
        more_backends = [] if config.backends else [_backend(name, config) for name in brings.backends]
    except InputError as error:
        raise InputError(f"{scenario.origin}: brings: {error}") from None
    there = {torch.version for torch in torches}
    return ExtraAxes(
        [torch for torch in more_torches if torch.version not in there],
        list({backend.name: backend for backend in more_backends if backend not in backends}.values()),
        () if config.world_sizes else brings.world_sizes,
    )


def _torches(names: Sequence[str], config: Config, resolver: TorchResolver) -> list[TorchRequest]:
    for name in names:
        if release_of(name) is None:
            raise InputError(f"torch: '{name}' is not a release such as 2.7.1")
    on_offer = [n for n in names if config.source != "conda" or release_of(n) in releases.ON_CONDA_FORGE]
    return resolver.resolve([TorchEntry(label=name) for name in on_offer])


def _backend(name: str, config: Config) -> Backend:
    known = known_backends(config)
    if name not in known:
        raise InputError(f"unknown backend '{name}'{did_you_mean(name, known)}")
    return known[name]
