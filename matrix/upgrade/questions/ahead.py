"""Does the code use something that the target has changed? Only under --strict does that block."""

from collections.abc import Iterator

from matrix.core.grouping import grouped
from matrix.core.text import some_of
from matrix.store.ahead import load_scan, scan_path
from matrix.store.decisions import ChangeKind
from matrix.upgrade.pairs import Comparison
from matrix.upgrade.question import Answer, Finding, NotCovered, Question

_WHAT = {"removed": "is gone", "signature": "has another signature", "default": "has another default"}


def answer(comparison: Comparison) -> Iterator[Answer]:
    before, after = comparison.before, comparison.after
    pairs = (pair for pair in reversed(comparison.pairs) if not (pair.about.built_in or pair.goes_back))
    for job, pair in {pair.new.scenario: pair for pair in pairs}.items():
        scan = after.folder and load_scan(scan_path(after.folder, job, before.label, after.label))
        if not scan:
            continue
        yield from scan.ahead
        if scan.failure:
            yield NotCovered(f"breaks ahead ({scan.failure})")
        if scan.not_covered:
            yield NotCovered(f"part of the scan ({some_of(scan.not_covered, 1)})")
        if after.run.strict and scan.failure:
            yield Finding(pair, "incomplete", ChangeKind.UNJUDGED, scan.failure, "job.scan")
        blocking = (each for each in scan.ahead if each.counts and after.run.strict)
        for (name, kind), breaks in grouped(((each.name, each.kind), each) for each in blocking).items():
            detail = f"{name} {_WHAT[kind]}, and is used at {some_of([each.at for each in breaks], 2)}"
            yield Finding(pair, "no-go", ChangeKind.REGRESSION, detail, name)


QUESTION = Question("ahead", "Breaks that block under --strict", answer)
