"""Metrics, time and memory in a few lines."""

from collections import Counter

from matrix.core.grouping import grouped
from matrix.core.text import counted
from matrix.spec.handoff import without_the_writer
from matrix.spec.numbers import OF_THE_TRAINING, TRAINING_LOSS
from matrix.store.decisions import Cost, Qualification, SeriesComparison, TrainingComparison
from matrix.store.results import CellResult, Run
from matrix.upgrade.costs import CATALOGUE

_MAX_ROWS = 10


def row_name(measured: SeriesComparison | TrainingComparison | Cost) -> str:
    params = "".join(f", {value}" for value in without_the_writer(measured.params).values())
    return f"{measured.scenario} ({measured.backend}, world size {measured.world_size}{params})"


def of_a_qualification(qualification: Qualification, with_the_catalogue: bool = True) -> dict[str, list[str]]:
    """By row. What stands in the upgrade's way is among its changes, and is not said again."""
    rows: dict[str, list[str]] = {}
    shown: dict[tuple[str, bool], list[str]] = {}
    watched = {(row_name(each), each.stage, each.context) for each in qualification.training}
    trained = (each for each in qualification.training if each.effect == "go")
    for (name, _, summary), same in grouped(((row_name(t), t.stage, t.summary), t) for t in trained).items():
        context = f"in {len(same)} pairs of resumed runs" if same[1:] else same[0].context
        rows.setdefault(name, []).append(f"training{f', {context}' if context else ''}: {summary}")
    holding = (
        each
        for each in qualification.series
        if each.effect == "go"
        and not (each.metric in OF_THE_TRAINING and (row_name(each), each.stage, each.context) in watched)
    )
    alike = grouped(
        ((row_name(each), each.metric, each.stage, each.form, each.summary), each) for each in holding
    )
    for (name, *_, summary), members in alike.items():
        label = (
            f"{members[0].name}, in {len(members)} pairs of resumed runs" if members[1:] else members[0].label
        )
        rows.setdefault(name, []).append(f"{label}: {summary}")
    for cost in qualification.costs:
        text = cost.in_words(qualification.from_, qualification.to)
        if cost.limit is not None or cost.changed:
            if cost.effect == "go":
                rows.setdefault(row_name(cost), []).append(f"{text}; no leak" if cost.leak is False else text)
        elif with_the_catalogue or cost.scenario != CATALOGUE:
            shown.setdefault((row_name(cost), cost.has_start_up), []).append(text)
    for (name, has_start_up), amounts in shown.items():
        rows.setdefault(name, []).append(
            f"{'with' if has_start_up else 'without'} start-up: {'; '.join(amounts)}"
        )
    changed = {row_name(cost) for cost in qualification.costs if cost.changed}
    rows = dict(sorted(rows.items(), key=lambda row: row[0] not in changed))
    if (more := len(rows) - _MAX_ROWS) > 0:
        return dict(list(rows.items())[:_MAX_ROWS]) | {f"and {more:,} more in qualification.json": []}
    return rows


def series_in_words(cell: CellResult) -> list[str]:
    """The first rank's, in the last attempt that had any."""
    series = next((attempt.series for attempt in reversed(cell.attempts) if attempt.series), [])
    firsts = {each.metric: each for each in reversed(series) if each.metric != TRAINING_LOSS}
    return [
        f"{each.metric} went from {each.first} to {each.last} in {counted(each.points, 'value')}"
        for each in reversed(firsts.values())
    ]


def of_a_run(run: Run) -> list[str]:
    lines = [f"{cell.title}: {'; '.join(found)}." for cell in run.cells if (found := series_in_words(cell))]
    if (more := len(lines) - _MAX_ROWS) > 0:
        lines = [*lines[:_MAX_ROWS], f"... and {more:,} more in results.json."]
    asked = any(about.asks_for_numbers for about in run.scenarios.values())
    if asked and run.options.get("command") == "run":
        lines.append("A run records numbers and judges none. `matrix qualify` and `matrix compare` do that.")
    return lines + unseen(run)


def unseen(run: Run) -> list[str]:
    counts = Counter((cell.scenario, name) for cell, name in run.unseen_metrics())
    return [
        f"The metric {name} was never seen in {counted(count, 'cell')} of {scenario}. "
        f"{run.about(scenario).metrics[name].advice(name)}."
        for (scenario, name), count in counts.items()
    ]
