"""The command that runs one cell again."""

import shlex

from matrix.spec.handoff import WRITER
from matrix.spec.options import OPTIONS
from matrix.store.results import CellResult, Run

_REPEATED = {name: option for name, option in OPTIONS.items() if option.rerun}


def rerun_command(run: Run, cell: CellResult) -> str:
    selector = run.about(cell.scenario).selector
    split = selector.index("--") if "--" in selector else len(selector)
    entry = next((torch.entry for torch in run.torches if torch.label == cell.torch), cell.torch)
    words = ["matrix", "run", *selector[:split], "--torch", entry]
    words += ["--backend", cell.backend, "--world-size", str(cell.world_size)]
    for name, value in cell.params.items():
        words += ["--param", f"{name}={value}"]
    for torch in run.torches:  # a writer that its name alone would not find
        if torch.label == cell.params.get(WRITER) != cell.torch and torch.entry != torch.label:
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
