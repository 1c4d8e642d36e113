"""The command that runs one cell again."""

import shlex

from matrix.spec.commits import is_a_state
from matrix.spec.conditions import dotted, release_of
from matrix.spec.fields import comma_list
from matrix.spec.handoff import WRITER
from matrix.spec.options import OPTIONS
from matrix.store.results import CellResult, Run

_REPEATED = {name: option for name, option in OPTIONS.items() if option.rerun}


def rerun_command(run: Run, cell: CellResult) -> str:
    selector = run.about(cell.scenario).selector
    split = selector.index("--") if "--" in selector else len(selector)
    entry = next((torch.entry for torch in run.torches if torch.label == cell.torch), cell.torch)
    words = ["matrix", "run", *selector[:split], "--torch", entry]
    if _needs_both_sides(run, cell):
        named = run.options | _its_own_target(run, cell)
        sides = (OPTIONS[name].words(named.get(name)) for name in ("from_", "to", "upgrade"))
        words = ["matrix", "qualify", *selector[:split], *(word for each in sides for word in each)]
    elif cell.torch_version and is_a_state(entry):  # for the catalogue, the project is only its torch
        words[-1] = dotted(release_of(cell.torch_version) or ())
    words += ["--backend", cell.backend, "--world-size", str(cell.world_size)]
    for name, value in cell.params.items():
        words += ["--param", f"{name}={value}"]
    for torch in run.torches:  # a writer that its name alone would not find
        is_a_writer = torch.label == cell.params.get(WRITER) != cell.torch
        if is_a_writer and torch.entry != torch.label and "run" in words[:2]:
            words += ["--torch", torch.entry]
    for name, metric in run.about(cell.scenario).metrics.items() if run.options.get("metrics") else ():
        words += ["--metric", f"{name}={metric.pattern}" if metric.pattern else name]
    given = dict(run.options)
    if cell.build and cell.build.source == "pypi":  # `auto` might choose otherwise for this cell alone
        given["source"] = "pypi"
    if cell.build and cell.build.source == "pytorch":
        given["cuda"] = (cell.build.package or "").rpartition("+")[2] or None
    words += [
        word for name, option in _REPEATED.items() if name in given for word in option.words(given[name])
    ]
    return shlex.join([*words, *selector[split:]])


def _its_own_target(run: Run, cell: CellResult) -> dict[str, str]:
    """Of several, only the one that it ran on, or whose checkpoint it read."""
    targets = run.torches[1:] if run.options.get("to") else []
    own = [each.entry for each in targets if each.label in (cell.torch, cell.params.get(WRITER))]
    return {"to": own[0]} if own else {}


def _needs_both_sides(run: Run, cell: CellResult) -> bool:
    """Whether its packages come from the project, or from the other side, which only `qualify` knows of."""
    about, old, to = run.about(cell.scenario), run.options.get("from_"), run.options.get("to")
    is_unnamed = bool(cell.build and len(cell.build.declared_in) > len(about.requirements))
    is_the_projects = to and (not old or any(map(is_a_state, [old, *comma_list(to)])))
    return bool(run.options.get("upgrade")) or (not about.built_in and bool(is_unnamed or is_the_projects))
