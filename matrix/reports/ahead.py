"""The breaks that a scan found."""

from collections.abc import Sequence

from matrix.core.grouping import grouped
from matrix.core.text import counted, some_of, wrap
from matrix.reports.listing import Listing, as_lines
from matrix.store.ahead import Break, Scan
from matrix.store.decisions import Qualification

_HEADERS = ("Where", "Kind", "Name", "What to do")
_PLACES_IN_A_PACKAGE, _PACKAGES_NAMED = 3, 6


def count_of(breaks: Sequence[Break]) -> str | None:
    count = sum(each.counts for each in breaks)
    return f"{counted(count, 'break')} ahead" if count else None


def listing(qualification: Qualification) -> Listing | None:
    if not (breaks := qualification.ahead):
        return None
    owners = grouped((each.package or "your code", each) for each in breaks)
    shares = some_of([f"{len(own):,} in {owner}" for owner, own in owners.items()])
    return Listing(f"The scan found {_tally(breaks)}: {shares}", _HEADERS, _rows(breaks))


def render(scan: Scan, old: str, target: str) -> str:
    """What `matrix scan` prints."""
    outcome = "incomplete" if scan.failure and not scan.ahead else _tally(scan.ahead) or "no break ahead"
    blocks = [[wrap(f"torch {old} to {target}: {outcome}")]]
    for package, breaks in grouped((each.package, each) for each in scan.ahead).items():
        notes = [f"A newer {package} may not have these. To see, add --upgrade {package}."] if package else []
        title = f"{f'In {package}' if package else 'In your code'} ({len(breaks):,})"
        blocks.append(as_lines(Listing(title, _HEADERS, _rows(breaks), notes)))
    packages = sorted(scan.packages, key=lambda name: -scan.packages[name])
    theirs = f", and {sum(scan.packages.values()):,} that use torch in {some_of(packages, _PACKAGES_NAMED)}"
    closing = [f"Scanned {counted(scan.own_files, 'file')} of yours{theirs if packages else ''}."]
    gaps = [*filter(None, [scan.failure]), *scan.not_covered]
    closing += [f"Not covered: {'; '.join(gaps)}."] if gaps else []
    return "\n\n".join("\n".join(lines) for lines in [*blocks, list(map(wrap, closing))])


def _tally(breaks: Sequence[Break]) -> str:
    deprecated = sum(not each.counts for each in breaks)
    parts = [count_of(breaks), counted(deprecated, "newly deprecated use") if deprecated else None]
    return " and ".join(filter(None, parts))


def _rows(breaks: Sequence[Break]) -> list[list[str]]:
    """One for all the places at which a package uses a name alike. Deprecations come last."""
    ranked = sorted(breaks, key=lambda each: (not each.counts, bool(each.package)))
    rows = []
    for first, *others in grouped(((b.package, b.name, b.kind, b.advice), b) for b in ranked).values():
        places = [each.at for each in others]
        named = some_of(places, _PLACES_IN_A_PACKAGE if first.package else len(places)) if places else ""
        rows.append([first.at, first.kind, first.name, first.advice + (named and f" Also at {named}.")])
    return rows
