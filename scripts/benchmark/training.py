"""How often the rule for the training blocks a healthy job, or passes a planted fault.

For some of its cases: PYTHONPATH=scripts .venv/bin/python -m benchmark.training --out DIR [NAME...]
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from benchmark.ways import MATRIX
from packaging.version import Version

from matrix.store.decisions import SEVERITY, load_qualification
from matrix.store.folder import QUALIFICATION, load_run

JOBS = Path(__file__).with_name("training_jobs")
TARGETS = {"2.9.1": "2.7.1", "2.10.0": "2.9.1", "2.13.0": "2.10.0"}  # each with its old side
_SHARED = ("common", "faults")
# Before that, they meet the catalogue's fsdp2-grad-not-averaged and pipeline-handshake-dtype-abort.
_HEALTHY_FROM = {"fsdp2": "2.9.1", "pipeline": "2.10.0"}
# By target and job. 2.9.1 rounds bfloat16 attention otherwise, and 2.13.0 draws another trunc_normal_.
_FAULTS = {
    "2.9.1": {
        "autocast": "gradients one_layers_gradient rate attention_scale",
        "bfloat16": "gradients",
    },
    "2.13.0": {
        "accumulation": "no_all_reduce",
        "adapters": "update",
        "autocast": "gradients",
        "bfloat16": "gradients",
        "by_hand": "gradients",
        "clipping": "gradients no_clipping no_weight_decay",
        "cnn": "skipped_batch",
        "compiled": "gradients",
        "dropout": "gradients dropout_rate",
        "encoder": "betas",
        "experts": "late_nan",
        "float64": "no_zero_grad",
        "fsdp2": "gradients",
        "gan": "rate",
        "loader": "fewer_steps",
        "lstm": "one_layers_gradient",
        "mlp": "gradients late_gradients flipped_sign silent_bfloat16",
        "one_cycle": "frozen_parameter",
        "pipeline": "gradients",
        "scaler": "gradients",
        "tensor_parallel": "gradients",
        "truncated": "gradients doubled_init",
        "unseeded": "gradients",
        "warm_up": "late_schedule",
        "zero": "one_ranks_gradients",
    },
}


class Case(NamedTuple):
    job: str
    fault: str | None = None

    @property
    def name(self) -> str:
        return f"{self.job}-with-{self.fault}" if self.fault else self.job


def cases_for(target: str) -> list[Case]:
    jobs = sorted({path.stem for path in JOBS.glob("*.py")} - {*_SHARED, "timed"})
    healthy = [Case(job) for job in jobs if Version(TARGETS[target]) >= Version(_HEALTHY_FROM.get(job, "0"))]
    planted = _FAULTS.get(target, {})
    return healthy + [Case(job, fault) for job, faults in planted.items() for fault in faults.split()]


def write_scenario(parent: Path, case: Case, target: str) -> Path:
    folder = parent / case.name
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(JOBS / f"{case.job}.py", folder / "train.py")
    for name in _SHARED:
        shutil.copy(JOBS / f"{name}.py", folder)
    definition = {"title": case.name, "script": "train.py", "timeout": 180}
    arguments = {"args": [case.fault, target]} if case.fault else {}
    (folder / "scenario.yaml").write_text(json.dumps(definition | arguments))
    return folder


def _decide(folder: Path, target: str, cases: list[Case], stored: bool) -> Path:
    """Qualify the cases in one command, or judge their stored run again. Return the answer's folder."""
    run = folder / "run"
    if stored:
        out, words = folder / "compared", ["compare", str(run), str(run)]
    else:
        scenarios = [str(write_scenario(folder / "jobs", case, target)) for case in cases]
        out, words = run, ["qualify", *scenarios, "--backend=gloo", "--world-size=2", "--address=local"]
    shutil.rmtree(out, ignore_errors=True)
    with (folder / "output.txt").open("w") as output:
        command = [*MATRIX, *words, "--from", TARGETS[target], "--to", target, "--out", str(out)]
        subprocess.run(command, stdout=output, stderr=subprocess.STDOUT)
    if not (out / QUALIFICATION).is_file():
        sys.exit(f"there was no decision:\n{(folder / 'output.txt').read_text()}")
    return out


def _print_cases(answer_folder: Path, run_folder: Path, cases: list[Case]) -> Counter[tuple[bool, str]]:
    """Return how many got each decision, by whether they have a fault."""
    answer, cells = load_qualification(answer_folder), load_run(run_folder).cells
    assert answer is not None
    counts: Counter[tuple[bool, str]] = Counter()
    for case in cases:
        if not (own := [cell for cell in cells if cell.scenario == case.name]):
            continue
        changes = [each for each in answer.changes if each.scenario == case.name]
        worst = max(changes, key=lambda change: SEVERITY[change.effect], default=None)
        effect, detail = (worst.effect, worst.detail or worst.change.value) if worst else ("go", "")
        agreement = [each.agreement for each in answer.training if each.scenario == case.name]
        attempts, trials = (sum(len(getattr(cell, kind)) for cell in own) for kind in ("attempts", "trials"))
        # A fault that crashes its job would be caught without any watching, so it must not flatter the count.
        decision = effect if all(cell.passing for cell in own) else "failed"
        counts[bool(case.fault), decision] += 1
        runs = f"{attempts}+{trials}"
        mark = " " if decision == ("no-go" if case.fault else "go") else "!"
        row = f"{mark} {case.name:36} {decision:10} {','.join(agreement) or '-':9} {runs:6} {detail[:200]}"
        print(f"  {row}".rstrip(), flush=True)
    return counts


def count_decisions(out: Path, names: list[str], targets: list[str], stored: bool = False) -> None:
    counts: Counter[tuple[bool, str]] = Counter()
    for target in targets:
        if cases := [case for case in cases_for(target) if any(fnmatch(case.name, name) for name in names)]:
            folder, began = out / f"to-{target}", time.monotonic()
            folder.mkdir(parents=True, exist_ok=True)
            answer_folder = _decide(folder, target, cases, stored)
            print(f"training: {TARGETS[target]} to {target}, in {time.monotonic() - began:.0f} s")
            print(f"    {'case':36} decision   agreement attempts+trials, of both sides")
            counts += _print_cases(answer_folder, folder / "run", cases)
    for is_faulty, kind, wrong in ((False, "healthy jobs", "no-go"), (True, "planted faults", "go")):
        total = sum(count for (faulty, _), count in counts.items() if faulty is is_faulty)
        bad = ", ".join(f"{counts[is_faulty, word]} {word}" for word in (wrong, "incomplete", "failed"))
        print(f"  of {total} {kind}: {bad}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a job, JOB-with-FAULT or a glob")
    parser.add_argument("--to", action="append", choices=TARGETS, help="only the pair with this target")
    parser.add_argument("--out", type=Path, required=True, help="a pair's earlier run there is replaced")
    parser.add_argument("--stored", action="store_true", help="run nothing: compare the runs in --out again")
    options = parser.parse_args()
    count_decisions(options.out.resolve(), options.names or ["*"], options.to or [*TARGETS], options.stored)


if __name__ == "__main__":
    main()
