"""What marks a catalogue entry. It follows from that entry's own calls, and from nothing else.

A mark is a list of features, and a job reaches the entry if it has all the features of any one mark.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence

from matrix.core.grouping import grouped
from matrix.core.observation import Use
from matrix.core.verdicts import Verdict
from matrix.store.results import Marks, Run, ScenarioInfo
from matrix.upgrade.reach.features import (
    OPERATORS,
    PLACEMENT_TYPES,
    area_of,
    call_of,
    is_beside,
    package_of,
    with_trait,
)
from matrix.upgrade.reach.recorded_calls import RecordedCalls

Mark = frozenset[str]
EVERY_JOB: Marks = [[]]

_EVERYDAY = {
    *("init_process_group", "destroy_process_group", "is_initialized", "is_available", "WORLD", "barrier"),
    *("get_rank", "get_world_size", "get_backend", "_get_default_store", "init_device_mesh"),
    *("DeviceMesh.size", "DeviceMesh.get_local_rank"),
}
_ALL_REDUCE = "distributed_c10d.all_reduce"  # everyday too, unless it has an option: DDP makes it, unseen
# A script prepares its inputs and reads its answers with these. A group counts only where nothing else does.
_SETTING_UP = (
    {
        "new_group",
        "DeviceMesh",
        "DeviceMesh.__getitem__",
        "from_local",
        "wait_tensor",
        "DTensor.redistribute",
    },
    {"distribute_tensor", "DTensor.to_local", "DTensor.full_tensor"},
)
_USUAL_METHODS = ("forward", "step", "state_dict", "load_state_dict", "parameters", "named_parameters")
_ARITHMETIC = {
    f"aten.{name}"
    for name in "add sub mul div pow sum _to_copy t view _unsafe_view unsqueeze as_strided".split()
}
# What is sharded or partial can be replicated too, and a short run need not have the shapes of a long one.
_OF_AN_OPERATOR = ("shard", "partial", "empty-list")


def key_of(about: ScenarioInfo, params: dict[str, str]) -> str:
    """Name the rows that share their marks. Listed checks differ by release, so they go by their subject."""
    fixed = sorted(params.keys() - {about.group_by, *about.listed_params})
    return " ".join(f"{name}={params[name]}" for name in (*fixed, about.group_by) if name in params)


def marks_in(run: Run, recorded: Iterable[RecordedCalls]) -> dict[str, dict[str, Marks]]:
    """Work out those of each scenario, by `key_of`, from its recordings on any releases."""
    scenarios = grouped((each.row.scenario, each) for each in recorded if each.ran and not each.gap)
    return {name: _of_a_scenario(run.about(name), own) for name, own in scenarios.items()}


def of_a_check(marks: Marks, params: dict[str, str], is_refused: bool) -> list[Mark]:
    """Ask also for what an operator's check says in its params, each on any of its operators.

    A refusal cannot go unnoticed, so it counts only for a job with such shards, and with such gradients.
    """
    wanted = {
        "shard": "S" in params.get("placements", ""),
        "partial": "P" in params.get("placements", ""),
        "uneven": is_refused and params.get("shards") in ("uneven", "empty"),
        "requires-grad": is_refused and params.get("phase") == "backward",
    }
    traits = [trait for trait in wanted if wanted[trait]]
    return [
        Mark([*mark, *map(with_trait, operators, traits)])
        for mark in marks
        for operators in list(itertools.product(_operators_in(mark), repeat=len(traits))) or [()]
    ]


def _operators_in(mark: Iterable[str]) -> list[str]:
    return [each for each in mark if each.startswith(f"{OPERATORS}.")]


def _of_a_scenario(about: ScenarioInfo, recorded: list[RecordedCalls]) -> dict[str, Marks]:
    recorded = [each for each in recorded if set(about.listed_params) <= each.row.params.keys()]
    if about.group_by:
        about = about.model_copy(update={"incidental": [*about.incidental, *_never_varied(recorded)]})
    rows = grouped((key_of(about, each.row.params), each) for each in recorded)
    return {key: _of_a_row(about, own) for key, own in rows.items()}


def _never_varied(recorded: list[RecordedCalls]) -> set[str]:
    """Name the options that a sweep gives whenever it makes a call. It is not about those."""
    uses = (use for each in recorded for use in each.uses if package_of(use))
    calls = grouped((call_of(use), set(use.options)) for use in uses)
    return {option.partition("=")[0] for given in calls.values() for option in set.intersection(*given)}


def _of_a_row(about: ScenarioInfo, recorded: list[RecordedCalls]) -> Marks:
    # A run that is refused may end before the call that it is about. So may a check that fails in any way.
    whole = {Verdict.PASSED} if about.listed_params else {Verdict.PASSED, Verdict.REPRODUCED}
    marks = grouped(
        (bool(whole & each.verdicts), mark) for each in recorded for mark in _of_a_run(about, each)
    )
    found = set(marks.get(True, []))
    found |= {mark for mark in marks.get(False, []) if not any(mark < other for other in found)}
    if about.listed_params:  # a check may end, or have nothing to do, before DTensor sees an operator
        found = {mark for mark in found if _operators_in(mark)} or found
    return sorted(sorted(mark) for mark in found if not any(other < mark for other in found))


def _of_a_run(about: ScenarioInfo, recorded: RecordedCalls) -> list[Mark]:
    uses = [use for use in recorded.uses if use.kind != "inner" and use.name not in _EVERYDAY]
    uses = [use for use in uses if area_of(use) != PLACEMENT_TYPES]
    uses = [use for use in uses if use.name.rpartition(".")[2] not in (*about.incidental, *_USUAL_METHODS)]
    beside = {call_of(use) for use in uses if is_beside(use)}
    uses = [use for use in uses if not is_beside(use)]
    marks = _of_packages(uses, about.incidental) or _of_basics(uses, about, recorded.row.params.values())
    return [mark | beside for mark in marks or [Mark()]]


def _of_packages(uses: list[Use], incidental: Collection[str]) -> list[Mark]:
    """Ask of each package the options and methods that the entry chose, or else any area that it uses."""
    choices = []
    for own in grouped((package, use) for use in uses if (package := package_of(use))).values():
        chosen = {call_of(use) for use in own if "." in use.name}
        for use in own:
            options = (each for each in _options(use, incidental) if "=" in each)
            chosen |= {with_trait(area_of(use), each) for each in options}
        choices.append([chosen] if chosen else [{area_of(use)} for use in own])
    return [Mark().union(*each) for each in itertools.product(*choices)] if choices else []


def _of_basics(uses: list[Use], about: ScenarioInfo, values: Collection[str]) -> list[Mark]:
    calls = [use for use in uses if use.kind == "call"]
    calls = [use for use in calls if call_of(use) != _ALL_REDUCE or _options(use, about.incidental)]
    telling = [use for use in calls if not any(use.name in group for group in _SETTING_UP)]
    marks = [_of_a_call(use, about.incidental, values) for use in telling]
    marks += _of_operators([use for use in uses if use.kind == "operator"], bool(about.listed_params))
    for group in _SETTING_UP:
        marks = marks or [Mark([call_of(use)]) for use in calls if use.name in group]
    return marks


def _of_a_call(use: Use, incidental: Collection[str], values: Collection[str]) -> Mark:
    """A script has some type by chance, unless its params name that type. float32 stands for any."""
    dtypes = [each for each in use.dtypes if each in values and each != "float32"]
    return _with_traits(use, [*_options(use, incidental), *dtypes])


def _of_operators(uses: Sequence[Use], is_listed: bool) -> list[Mark]:
    """Ask for all those of the forward pass. The backward pass follows from them, and changes by release."""
    forward = [use for use in uses if "backward" not in use.options and use.name != "aten.detach"]
    if not forward:
        return []
    if is_listed:  # it calls nothing but its subject
        return [Mark(use.name for use in forward)]
    forward = [use for use in forward if use.name != "aten.ones_like"] or forward  # how backward() begins
    telling = [use for use in forward if use.name not in _ARITHMETIC]
    telling = telling or [use for use in forward if "partial" in use.placements] or forward
    first_uses = {use.name: use for use in reversed(telling)}.values()
    traits = {
        use: [each for each in (*use.options, *use.placements) if each in _OF_AN_OPERATOR]
        for use in first_uses
    }
    return [Mark().union(*(_with_traits(use, own) for use, own in traits.items()))]


def _with_traits(use: Use, traits: list[str]) -> Mark:
    return Mark([with_trait(call_of(use), each) for each in traits] or [call_of(use)])


def _options(use: Use, incidental: Collection[str]) -> list[str]:
    return [each for each in use.options if each.partition("=")[0] not in incidental]
