"""Which warnings does the target alone give? They tell of the next break, and decide nothing."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from matrix.core.grouping import grouped
from matrix.core.probes import Probe, Probes
from matrix.core.text import unstyled, without_incidentals
from matrix.rankside.warning_lines import MORE, Warned
from matrix.store.new_warnings import NewWarning
from matrix.store.results import Attempt
from matrix.store.warnings_given import read_warnings
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair
from matrix.upgrade.question import Answer, Question

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario

_PLACE_IN_CPP = re.compile(r"\(Triggered internally at .*")
_VERSION_OR_ID = re.compile(r"\d+\.\d+\.\w[\w.+]*\w|\b(?=[a-f]*\d)[\da-f]{8,}(-[\da-f]+)*\b")
_COUNTER = re.compile(r"(#|\d+\b)(\.?#)*")  # as in rank1, and unlike in conv2d
_ALIKE = 0.85  # the share of its words that a warning keeps when it is only reworded
_WORDS_COMPARED = 40  # a long message is cut, and paths of other lengths move the cut


def probes(scenario: "Scenario") -> Probes:
    # A suite that passes keeps no attempt of its own, and so no files.
    return {} if scenario.built_in or scenario.definition.has_checks else {Probe.WARNINGS_GIVEN: {}}


def answer(comparison: Comparison) -> Iterator[Answer]:
    own = (pair for pair in comparison.pairs if not (pair.about.built_in or pair.goes_back))
    for scenario, pairs in grouped((pair.new.scenario, pair) for pair in own).items():
        old_runs = (run for pair in pairs for each in pair.old.attempts for run in _halves(each, pair))
        old = {each for run in old_runs for each in read_warnings(comparison.before.folder, run).warnings}
        for each in only_in({each for pair in pairs for each in _of_the_target(pair, comparison)}, old):
            yield NewWarning(
                scenario=scenario,
                category=each.category,
                message=_tidy(each.message),
                at=each.at,
                package=each.package or None,
                own_line=each.own_line or None,
            )


def only_in(new: set[Warned], old: set[Warned]) -> list[Warned]:
    """One for each line that gives it."""
    known, kept = ({_gist(each) for each in side} for side in (old, new))
    floods = {_place(each) for each in old if each.message == MORE}
    gone = grouped((_place(each), _gist(each)) for each in old if _gist(each) not in kept)
    found: dict[object, Warned] = {}
    for each in sorted(new, key=_order):
        gist, place = _gist(each), _place(each)
        is_reworded = any(SequenceMatcher(None, was, gist).ratio() >= _ALIKE for was in gone.get(place, ()))
        if not (each.message == MORE or gist in known or place in floods or is_reworded):
            found.setdefault((gist, place), each)
    return list(found.values())


def _of_the_target(pair: Pair, comparison: Comparison) -> Iterator[Warned]:
    """Those of each attempt for which we know all that the old side gave, up to its end."""
    whole = [
        attempt
        for attempt in pair.old.passing
        if all(read_warnings(comparison.before.folder, run).is_whole for run in _halves(attempt, pair))
    ]
    for attempt in pair.new.attempts:
        # A fork misses the warnings of what its server has imported.
        if any(old.fresh or not attempt.fresh for old in whole):
            for run in _halves(attempt, pair):
                yield from read_warnings(comparison.after.folder, run).warnings


def _halves(attempt: Attempt, pair: Pair) -> list[Attempt]:
    """With the writing of its checkpoint, where its own torch did that."""
    return [attempt, attempt.writing] if attempt.writing and pair.flow is CheckpointFlow.OWN else [attempt]


def _tidy(message: str) -> str:
    return " ".join(_PLACE_IN_CPP.sub("", unstyled(message)).split())


def _gist(warned: Warned) -> tuple[str, ...]:
    """What stays of a warning when its lines, paths, addresses, versions and numbers change."""
    text = without_incidentals(_VERSION_OR_ID.sub("#", _tidy(warned.message)))
    return warned.category, *_COUNTER.sub("#", text).split()[:_WORDS_COMPARED]


def _place(warned: Warned) -> tuple[str, str]:
    return warned.category, warned.at


def _order(warned: Warned) -> tuple[object, ...]:
    """The user's own lines come first."""
    file, _, line = warned.at.rpartition(":")
    return warned.package, file, len(line), line, not warned.own_line, warned


QUESTION = Question("new_warnings", "New warnings", answer, probes)
