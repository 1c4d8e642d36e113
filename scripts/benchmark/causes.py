"""How often a real difference between two releases is traced to the call that makes it.

For some of its jobs: PYTHONPATH=scripts .venv/bin/python -m benchmark.causes --out DIR [NAME...]
"""

import argparse
import shutil
import subprocess
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from benchmark.ways import MATRIX

from matrix.core.grouping import grouped
from matrix.store.decisions import RootCause, load_qualification
from matrix.store.folder import load_run

JOBS = Path(__file__).with_name("traced_jobs")


def outcome(cause: RootCause | None, label: dict[str, Any]) -> str:
    if cause is None or cause.kind == "unknown":
        return "not traced"
    lines = tuple(f":{line}" for line in (label["line"], *label.get("other_lines", ())))
    is_its_call = not {cause.call, *(cause.call or "").split(".")}.isdisjoint(label["call"])
    if not (is_its_call and (cause.at or "").endswith(lines)):
        return "wrong call"
    return "right" if cause.kind == label["kind"] else "right call, other kind"


def _as_a_scenario(parent: Path, name: str) -> Path:
    """A scenario's ranks are forked, which is many times quicker than a bare script's."""
    folder, script = parent / Path(name).stem, f"{Path(name).stem}.py"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(JOBS / script, folder)
    (folder / "scenario.yaml").write_text(yaml.safe_dump({"title": name, "script": script, "timeout": 300}))
    return folder


def _first_causes(out: Path, run: str, names: list[str], words: list[str]) -> dict[str, RootCause | None]:
    scripts = [_as_a_scenario(out / "jobs", name) for name in names]
    place = ["--backend", "gloo", "--world-size", "2", "--address", "local", "--out", out / run]
    subprocess.run([*MATRIX, "qualify", *scripts, *words, *place], capture_output=True)
    causes = answer.causes if (answer := load_qualification(out / run)) else []
    return {name: next((c for c in causes if c.scenario == Path(name).stem), None) for name in names}


def measure(out: Path, patterns: list[str]) -> None:
    labels = yaml.safe_load((JOBS / "labels.yaml").read_text())
    chosen = [name for name in labels if any(fnmatch(Path(name).stem, each) for each in patterns)]
    counts = Counter[str]()
    for (old, new), names in grouped(((labels[n]["from"], labels[n]["to"]), n) for n in chosen).items():
        causes = _first_causes(out, f"{old}-{new}", names, ["--from", old, "--to", new])
        if untraced := [name for name in names if not causes[name]]:
            print(f"  again with --rtol 0, which traces the last digits too: {', '.join(untraced)}")
            causes |= _first_causes(
                out, f"{old}-{new}-exact", untraced, ["--from", old, "--to", new, "--rtol=0"]
            )
        for name, cause in causes.items():
            counts[result := outcome(cause, labels[name])] += 1
            found = f"{cause.kind} {cause.call} {cause.at} {cause.known or ''}" if cause else ""
            print(f"  {name:28} {result:24} {found}", flush=True)
    print(", ".join(f"{result}: {count}" for result, count in counts.most_common()))


def cost(out: Path) -> None:
    """Trace a transformer of 100 million parameters, in which a scheduler differs."""
    sides = [
        "--from",
        "2.7.1",
        "--to",
        "2.9.1",
        "--backend",
        "gloo",
        "--world-size",
        "2",
        "--address",
        "local",
    ]
    words = ["qualify", str(JOBS.with_name("large_transformer.py")), *sides, "--timeout", "900", "--out", out]
    subprocess.run([*MATRIX, *words], capture_output=True)
    answer, cells = load_qualification(out), load_run(out).cells
    print(*(f"  {each.kind}: {each.summary}" for each in (answer.causes if answer else ())), sep="\n")
    traced = [each for cell in cells for each in cell.trials if each.counterpart]
    for cell, runs in zip(cells, ([each.counterpart for each in traced], traced), strict=True):
        own = cell.attempts[0]
        memory = max(each.peak_memory for each in runs) / own.peak_memory
        seconds = sum(each.seconds for each in runs) / own.seconds
        print(f"  {cell.torch}: {len(runs)} traced runs, {memory:.2f}x the memory, {seconds:.2f}x the time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("names", nargs="*", default=["*"])
    arguments = parser.parse_args()
    measure(arguments.out.resolve(), arguments.names)
