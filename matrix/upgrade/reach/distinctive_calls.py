"""What is particular to a catalogue entry, and whether a job has it. docs/qualify.md gives the reasons."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from matrix.upgrade.reach.recorded_calls import Feature, Features, RecordedCalls

_C10D = "torch.distributed.distributed_c10d"
_EVERYDAY = {
    *(Feature(_C10D, name) for name in ("init_process_group", "destroy_process_group", "is_initialized")),
    *(
        Feature(_C10D, name)
        for name in ("get_rank", "get_world_size", "get_backend", "barrier", "all_reduce")
    ),
    Feature(_C10D, "_get_default_store"),  # through which the ranks of a sweep meet
    Feature("torch.distributed", "is_available"),
    Feature("torch.distributed.device_mesh", "init_device_mesh"),
}
# Scripts also call these to prepare inputs and check answers. All else is of a package, such as FSDP.
_BASICS = (
    _C10D,
    "torch.distributed",
    "torch.distributed.device_mesh",
    "torch.distributed._functional_collectives",
    "torch.distributed.nn.functional",
    "torch.distributed.tensor._api",
    "torch.distributed._tensor.api",
)
_BESIDE = ("torch", "torch.utils.checkpoint", "torch.serialization")
_ALWAYS_RARE, _NEARLY_AS_RARE = 4, 2


class Catalogue:
    def __init__(self, entries: Iterable[tuple[object, RecordedCalls]]) -> None:
        """Each with its cause. The many checks of one operator count as one user of a feature."""
        self._entries = list(entries)
        used = {(cause, each) for cause, entry in self._entries for each in entry.features}
        self._users = Counter(feature for _, feature in used)

    def in_common(self, entry: RecordedCalls, job: Features) -> list[Feature]:
        """The particular calls of that entry which the job has too, the rarest first."""
        packages = {_package(each) for each in entry.features} - {None}
        if packages:
            modules = {each.module for each in entry.features if _package(each)}
            shared = [each for each in job if each.module in modules and not each.trait]
            shared = shared if set(map(_package, shared)) == packages else []
        else:
            shared = [each for each in self._rarest(entry) if each in job]
        return sorted(shared, key=lambda each: (each not in entry.features, self._users[each], each))

    def has_only_everyday_calls(self, entry: RecordedCalls) -> bool:
        return all(each.plain in _EVERYDAY and not _sets_apart(each) for each in entry.features)

    def excuses(self, entry: RecordedCalls, job: Features, shared: list[Feature]) -> bool:
        """Whether another program passes that has all they share, and lacks what the job lacks."""
        modules = {each.module for each in shared}
        own = {each for each in entry.features if each.plain in shared}
        more = {each for each in entry.features if _is_a_method(each) and each.module in modules}
        more |= {each for each in entry.features if each.module in _BESIDE and not each.is_a_dtype}
        if entry.is_listed:  # one operator may be made of several, and each of those has checks of its own
            more |= self._rarest(entry)
        common, lacking = (own | more) & job, (own | more) - job
        # A script has some type by chance, unless its own scenario tries others.
        by_choice = {each for each in lacking if not each.is_a_dtype}
        for family, features in self._passing if lacking and common else ():
            needed = by_choice or (lacking if family == entry.row.scenario.family else set())
            if needed and common <= features and needed.isdisjoint(features):
                return True
        return False

    @cached_property
    def _passing(self) -> set[tuple[str, Features]]:
        return {(each.row.scenario.family, each.features) for _, each in self._entries if each.passed}

    def _rarest(self, entry: RecordedCalls) -> set[Feature]:
        telling = [each for each in entry.features if each.module not in _BESIDE and not each.is_a_dtype]
        telling = [each for each in telling if each.plain not in _EVERYDAY or _sets_apart(each)]
        if not telling:
            return {each.plain for each in entry.features if each.module == "torch"}
        operators = [each for each in telling if not each.module]
        fewest = min(self._users[each] for each in operators or telling)
        most = max(_ALWAYS_RARE, _NEARLY_AS_RARE * fewest)
        return {each.plain for each in telling if self._users[each] <= most}


def _sets_apart(feature: Feature) -> bool:
    """Whether it makes an everyday call unusual, as an option does for all_reduce."""
    return feature.name == "all_reduce" and bool(feature.trait) and not feature.is_a_dtype


def _is_a_method(feature: Feature) -> bool:
    return bool(feature.module) and "." in feature.name and not feature.trait


def _package(feature: Feature) -> str | None:
    if feature.module in ("", *_BASICS, *_BESIDE):
        return None
    return feature.module.split(".")[2]
