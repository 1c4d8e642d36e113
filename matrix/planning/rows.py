"""The combinations of params that --param leaves of each scenario."""

from collections.abc import Mapping, Sequence

from matrix.core.errors import InputError, did_you_mean
from matrix.core.place import Params
from matrix.spec.fields import values_among
from matrix.spec.scenario import Scenario

Only = Mapping[str, Sequence[str]]
Rows = list[tuple[Scenario, Params]]


def rows_of(scenarios: Sequence[Scenario], only: Only) -> tuple[Rows, Mapping[Scenario, Only]]:
    """The rows, and for each scenario what is left to choose among the checks that its script lists."""
    rows: Rows = [(each, params) for each in scenarios for params in each.param_sets]
    for_listers: dict[Scenario, dict[str, Sequence[str]]] = {each: {} for each in scenarios}
    for name, texts in only.items():
        if suites := {each for each in scenarios if each.definition.program.check_param == name}:
            rows = [  # only a run shows its values
                (each, Params(params, **{name: text}))
                for each, params in rows
                if each in suites
                for text in dict.fromkeys(texts)
            ]
            continue
        known = {params[name] for _, params in rows if name in params}
        listers = {each for each, _ in rows if name in each.definition.listed_params}
        if not known and not listers:
            names = {key for each, params in rows for key in (*params, *each.definition.listed_params)}
            raise InputError(
                f"--param: no chosen scenario has a parameter '{name}'{did_you_mean(name, names)}"
            )
        values = {value for text in texts for value in values_among(text, known)}
        if values <= known:  # so `op=SUM` speaks of the collectives, and not of the operators
            listers = set()
        for value in () if listers else values - known:
            choices = ", ".join(f"'{each}'" if "," in each else each for each in sorted(known))
            raise InputError(f"--param: {name} is never '{value}' here; it is one of {choices}")
        for each in listers:
            for_listers[each][name] = texts
        rows = [(each, params) for each, params in rows if each in listers or params.get(name) in values]
    return rows, for_listers
