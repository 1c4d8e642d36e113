"""How much longer five targets take than one, with every environment built."""

import shutil
import statistics
from pathlib import Path

from benchmark.ways import MATRIX, ratio_in_words, seconds_of, seconds_to_qualify

from matrix.store.decisions import load_qualification

TRAINER = Path(__file__).resolve().parents[2] / "examples" / "trainer"  # it has torch 2.7.1
FIVE = ["2.8.0", "2.9.1", "2.10.0", "2.12.1", "2.13.0"]  # conda-forge has no 2.11
COMMAND = ["--steps", "8", "--backend", "gloo", "--", "torchrun", "--nproc-per-node", "2", "train.py"]
LOOP = "for step in range(10):"
# What goes before the training loop, from torch 2.10 on.
FAULTS = {
    "healthy": "pass",
    "fails": "raise RuntimeError('gone')",
    "trains otherwise": "optimizer.param_groups[0]['lr'] *= 2",
}
ROUNDS = 3


def five_against_one(scratch: Path) -> None:
    for name, fault in FAULTS.items():
        project = shutil.copytree(TRAINER, scratch / name / "project")
        script = project / "train.py"
        script.write_text(
            script.read_text().replace(LOOP, f"if torch.__version__ >= (2, 10): {fault}\n{LOOP}")
        )
        seconds_of([*MATRIX, "envs", "build", "--to", ",".join(FIVE), "--project", str(project), *COMMAND])
        rounds = [
            (_seconds(project, FIVE[-1:], f"one{number}"), _seconds(project, FIVE, f"five{number}"))
            for number in range(ROUNDS)
        ]
        one, five = map(statistics.median, zip(*rounds, strict=True))
        answer = load_qualification(project.with_name("five0"))
        print(f"targets, {name}: one in {one:.1f} s, five in {five:.1f} s")
        print(f"  {ratio_in_words(rounds)}")
        print(
            f"  {', '.join(f'{each.to} {each.decision}' for each in answer.targets) if answer else ''}",
            flush=True,
        )


def _seconds(project: Path, targets: list[str], name: str) -> float:
    words = ["--to", ",".join(targets), *COMMAND]
    return seconds_to_qualify(project, project.with_name(name), words, "go", "no-go")
