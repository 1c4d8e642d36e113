"""How often a real difference between two releases is traced to the call that makes it.

For some of its jobs: PYTHONPATH=scripts .venv/bin/python -m benchmark.causes --out DIR [NAME...]
"""

import argparse
import subprocess
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from benchmark.ways import MATRIX

from matrix.core.grouping import grouped
from matrix.store.decisions import RootCause, load_qualification

JOBS = Path(__file__).with_name("traced_jobs")


def outcome(cause: RootCause | None, label: dict[str, Any]) -> str:
    if cause is None or cause.kind == "unknown":
        return "not traced"
    is_its_call = not {cause.call, *(cause.call or "").split(".")}.isdisjoint(label["call"])
    if not (is_its_call and (cause.at or "").endswith(f":{label['line']}")):
        return "wrong call"
    return "right" if cause.kind == label["kind"] else "right call, other kind"


def measure(out: Path, patterns: list[str]) -> None:
    labels = yaml.safe_load((JOBS / "labels.yaml").read_text())
    chosen = [name for name in labels if any(fnmatch(Path(name).stem, each) for each in patterns)]
    counts = Counter[str]()
    for (old, new), names in grouped(((labels[n]["from"], labels[n]["to"]), n) for n in chosen).items():
        folder, scripts = out / f"{old}-{new}", [f"{Path(name).stem}.py" for name in names]
        sides = ["--from", old, "--to", new, "--backend", "gloo", "--world-size", "2", "--address", "local"]
        subprocess.run([*MATRIX, "qualify", *scripts, *sides, "--out", folder], cwd=JOBS, capture_output=True)
        answer = load_qualification(folder)
        for name in names:
            own = (each for each in (answer.causes if answer else ()) if each.scenario == Path(name).stem)
            cause = next(own, None)
            counts[result := outcome(cause, labels[name])] += 1
            found = f"{cause.kind} {cause.call} {cause.at} {cause.known or ''}" if cause else ""
            print(f"  {name:28} {result:24} {found}", flush=True)
    print(", ".join(f"{result}: {count}" for result, count in counts.most_common()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("names", nargs="*", default=["*"])
    arguments = parser.parse_args()
    measure(arguments.out.resolve(), arguments.names)
