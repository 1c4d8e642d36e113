"""Try the versions of one package, until the nearest that works is known."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import replace

from matrix.core.text import counted
from matrix.planning.leads import Ladder
from matrix.planning.other_versions import versions_of
from matrix.upgrade.remedies.amendments import OtherVersion
from matrix.upgrade.remedies.versions import GO, nearest_cure, next_place, passed_over
from matrix.workflows.remedy_tries import Tries, Try


class VersionSearch:
    def __init__(self, tries: Tries, base: Try, ladder: Ladder) -> None:
        self._tries, self._base, self.ladder = tries, base, ladder
        self._versions = [ladder.start.version]  # by place, as far as they were needed
        self.tried = {0: base}

    def run(self) -> None:
        start = self.ladder.start
        with versions_of(self.ladder.side, start.name, start.version) as source:
            further = source.beyond(start.version, self.ladder.upward, self.ladder.limit)
            if (last := self.ladder.was) and not self.ladder.upward:  # it may be yanked by now
                further = itertools.chain((each for each in further if each != last), [last])
            while place := next_place(self._outcomes, lambda place: self._furthest(place, further)):
                self.tried[place] = self._tries.of(*self._base.amendments, self._at(place))

    def _furthest(self, place: int, further: Iterator[str]) -> int:
        for version in itertools.islice(further, max(place + 1 - len(self._versions), 0)):
            self._versions.append(version)
            self._tries.check_the_time()
        return min(place, len(self._versions) - 1)

    def _at(self, place: int) -> OtherVersion:
        version = self._versions[place]
        return replace(
            self.ladder.start, version=version, distance=place, is_held_back=version == self.ladder.was
        )

    @property
    def _outcomes(self) -> dict[int, Hashable]:
        return {place: self._outcome_of(each) for place, each in self.tried.items()}

    def _outcome_of(self, done: Try) -> Hashable:
        if done.decision != "no-go":
            return GO if done.decision == "go" else done.does_not_fit
        alike = (place for place, each in self.tried.items() if each.symptoms.is_like(done.symptoms))
        return "fails as", next(alike)

    @property
    def cure(self) -> Try | None:
        place = nearest_cure(self._outcomes)
        return self.tried[place] if place else None

    def finding(self) -> tuple[bool, str]:
        """Whether the cure is known to be the nearest, and that in words."""
        place = nearest_cure(self._outcomes)
        assert place
        unsure = [p for p, each in self.tried.items() if p < place and not each.cannot_work]
        unknown = len(passed_over(self._outcomes)) + len(unsure)
        start = f"{self.ladder.name} {self._versions[0]}"
        if not unknown:
            nearest = "oldest version after" if self.ladder.upward else "newest version before"
            return True, f"It is the {nearest} {start} that works."
        between = f"{counted(unknown, 'version')} between it and {start} may work too"
        neighbour = self.tried.get(place - 1)
        is_an_edge = neighbour and neighbour.cannot_work
        return (
            False,
            f"{self._versions[place - 1]} does not work; {between}." if is_an_edge else f"{between}.",
        )
