"""Lay the metrics and gates of a command line or a config over the scenarios."""

from collections.abc import Sequence
from dataclasses import replace

from matrix.core.errors import InputError
from matrix.spec.numbers import Metric
from matrix.spec.options import Options
from matrix.spec.scenario import Definition, Scenario
from matrix.store.results import Run, ScenarioInfo

_LIMITS, _TOLERANCES = {"max_slowdown", "max_memory_growth"}, {"rtol", "atol"}


def with_overrides(scenarios: Sequence[Scenario], options: Options) -> list[Scenario]:
    """Beside a job of the user's, the catalogue is not what `--metric loss` or a limit speaks of."""
    meant = {each for each in scenarios if not each.built_in} or set(scenarios)
    found = [_laid_over(each, options, each in meant) for each in scenarios]
    _check([each.definition for each in found], options, any(each.is_watched for each in found))
    if options.steps and all(each.built_in or each.definition.has_checks for each in found):
        raise InputError(
            "--steps is for a job or a script of your own, not for the catalogue or a test suite"
        )
    return found


def lay_over_stored(run: Run, other: Run, options: Options) -> None:
    """For `compare`: what either run asked for holds, and its own flags win."""
    meant = {name for name, about in run.scenarios.items() if not about.built_in} or set(run.scenarios)
    for name, about in run.scenarios.items():
        earlier = other.about(name)
        about.metrics = earlier.metrics | about.metrics
        about.require_rollback |= earlier.require_rollback or options.require_rollback
        for key in _LIMITS:
            given = (
                getattr(options, key) if name in meant else None,
                getattr(about, key),
                getattr(earlier, key),
            )
            setattr(about, key, next((limit for limit in given if limit is not None), None))
        tolerances = options.model_dump(include=_TOLERANCES, exclude_none=True)
        about.metrics = {key: each.model_copy(update=tolerances) for key, each in about.metrics.items()}
        about.training = earlier.training and about.training and about.training.model_copy(update=tolerances)
    _check(list(run.scenarios.values()), options, any(about.training for about in run.scenarios.values()))


def _check(rows: Sequence[Definition | ScenarioInfo], options: Options, is_watched: bool) -> None:
    if options.require_rollback and not any(row.handoff for row in rows):
        raise InputError(
            "--require-rollback needs checkpoints: give --write and --read, or sweep-checkpoints"
        )
    if (options.rtol, options.atol) != (None, None) and not (is_watched or any(row.metrics for row in rows)):
        raise InputError("--rtol and --atol go with --metric, or with a job whose training is watched")


def _laid_over(scenario: Scenario, options: Options, is_meant: bool) -> Scenario:
    definition, update = scenario.definition, dict[str, object]()
    if options.require_rollback and definition.handoff:
        update["require_rollback"] = True
    if not (scenario.built_in or definition.has_checks):
        update |= options.model_dump(include={"steps", "watch"}, exclude_defaults=True)
    if is_meant:
        update |= options.model_dump(include=_LIMITS, exclude_none=True)
        tolerances = options.model_dump(include=_TOLERANCES, exclude_none=True)
        scenario = replace(scenario, tolerance=Metric(**tolerances)) if tolerances else scenario
        metrics = dict(definition.metrics)
        for name, given in options.metrics.items():
            metrics[name] = metrics.get(name, given).model_copy(update=given.model_dump(exclude_none=True))
        if metrics:
            update["metrics"] = {name: each.model_copy(update=tolerances) for name, each in metrics.items()}
    return replace(scenario, definition=definition.model_copy(update=update)) if update else scenario
