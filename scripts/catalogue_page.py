"""Write docs/catalogue.md, and the stacks by which `identify` knows each entry, from a real run.

Usage: catalogue_page.py RUN. It makes that run, or finishes it, first.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from matrix.core.place import ScenarioName
from matrix.core.text import listed
from matrix.core.verdicts import Verdict
from matrix.diagnosis.joblog.reading import read
from matrix.diagnosis.known_stacks import FILE, stack_of
from matrix.spec.conditions import release_of
from matrix.spec.discovery import load_catalogue, load_changes
from matrix.store.folder import load_run
from matrix.store.results import CellResult, Run

RELEASES = "2.1.2,2.3..2.10,2.12..2.14,2.16.0"  # each minor with a CPU build, and the newest
AXES = ["*", "--skip-tag", "sweep", "--torch", RELEASES, "--backend", "gloo", "--world-size", "2"]
PAGE = Path(__file__).resolve().parent.parent / "docs" / "catalogue.md"
_MARKUP, _ESCAPED = re.compile(r"[*~<]|(?<![a-z0-9])_|_(?![a-z0-9])"), r"\\\g<0>"


def _word(cell: CellResult) -> str:
    if cell.verdict is Verdict.FLAKY:
        return f"{cell.hits}/{len(cell.attempts)}"
    word = "**bug**" if cell.verdict is Verdict.REPRODUCED else cell.verdict.short
    return word + " !" * cell.is_surprise


def stacks_in(cells: list[CellResult]) -> str:
    """Return the text of known_stacks.json, from a run of the catalogue."""
    found: dict[str, set[str]] = {}
    for cell in cells:
        if cell.verdict is Verdict.REPRODUCED and cell.cause and cell.cause.traceback and not cell.quiet:
            stack = {frame for each in read(cell.cause.traceback).incidents for frame in stack_of(each)}
            found.setdefault(ScenarioName(cell.scenario).family, set()).add(" ".join(sorted(stack)))
    return json.dumps({name: sorted(found[name]) for name in sorted(found)}, indent=1) + "\n"


def changes_section() -> list[str]:
    """List the deliberate changes from their own keys, oldest first."""
    rows = load_changes()
    proven = {row.name.family for row in rows if row.definition.role == "workaround"}
    entries = [row for row in rows if not row.name.variant]
    lines = [
        "## Deliberate changes",
        "",
        "These are no bugs, so `*` leaves them out and they decide nothing. A qualification names one where",
        "it explains a difference or an error. `matrix run changes` runs them all, on the CPU, and there",
        "`reproduced` means that the new behaviour showed. A cure with a ✓ has a variant that runs it.",
        "2.2 and 2.11 have not been run. A change is dated 2.11 only where its release notes say so.",
        "",
        "| Entry | Since | Change | Seen on | Not on | What to change |",
        "|---" * 6 + "|",
    ]
    for row in sorted(entries, key=lambda row: release_of(row.definition.changed_in or "") or ()):
        about = row.definition
        ranges = [
            listed(claim.torch for claim in claims or ()) for claims in (about.affects, about.unaffected)
        ]
        cure = f"{about.instead} ✓" if row.name in proven else about.instead
        words = " | ".join(map(str, [about.changed_in, about.title, *ranges, cure]))
        lines.append(f"| [{row.name}]({about.source}) | {_MARKUP.sub(_ESCAPED, words)} |")
    return [*lines, ""]


def render(run: Run) -> str:
    cells = {
        (cell.scenario, cell.torch): cell
        for cell in run.cells
        if (cell.backend, cell.world_size) == ("gloo", 2)
    }
    labels = sorted(run.labels, key=lambda label: release_of(label) or ())
    rows, elsewhere = [], []
    for scenario in load_catalogue():
        about, name = scenario.definition, scenario.name
        results = [cells[name, label] for label in labels if (name, label) in cells]
        link = f"[{name}]({about.source})" if about.source else name
        if any(cell.verdict.ran for cell in results):
            heading = f"↳ {name.partition('/')[2]} ({about.role or 'variant'})" if "/" in name else link
            rows.append(f"| {heading} | {' | '.join(map(_word, results))} |")
        elif results and "/" not in name:
            claims = [f"{claim.torch} ({claim.evidence})" for claim in about.affects or () if claim.torch]
            elsewhere.append(
                f"| {link} | {about.title} | {results[-1].reason} | {listed(claims) or 'none named'} |"
            )
    return "\n".join(
        [
            "# The catalogue",
            "",
            "Every scenario by release, on gloo with CPU tensors at world size 2. `matrix list` has",
            "the titles, tags and claims. The scripts are our own reproductions of the linked reports, and",
            "their claims are model-labelled from runs. A name without a link is a fault that the",
            "[sweep](sweep.md) found, and of which no public report was found.",
            "",
            f"Written by `.venv/bin/python scripts/catalogue_page.py RUN` from a run on {run.cluster}.",
            "**bug**: reproduced. unsup: refused in a listed way. -: not applicable. !: a surprise.",
            "",
            f"| Scenario | {' | '.join(labels)} |",
            "|---" * (len(labels) + 1) + "|",
            *rows,
            "",
            "## Not in that run",
            "",
            "Only 2.11.0 has run on a GPU. What is said of NCCL on other releases rests on the reports.",
            "",
            "| Scenario | Bug | Why | Affected releases |",
            "|---|---|---|---|",
            *elsewhere,
            "",
            *changes_section(),
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    code = subprocess.call([sys.executable, "-m", "matrix", "run", *AXES, "--resume", "--out", sys.argv[1]])
    if code not in (0, 1):
        sys.exit(code)
    finished = load_run(Path(sys.argv[1]))
    PAGE.write_text(render(finished))
    FILE.write_text(stacks_in(finished.cells))
