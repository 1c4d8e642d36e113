"""What a run finds out about which of its cells can run side by side."""

import asyncio
import os
import time
from collections.abc import Hashable, Iterable

from matrix.planning.company import Company
from matrix.store.results import Cause

_SECONDS_TO_LIST_LINKS = 1.0


class SideBySide:
    """Scenarios go by their names."""

    def __init__(self) -> None:
        self.ports: dict[str, frozenset[int]] = {}  # that two cells have wanted at once
        self.takes_turns: set[str] = set()
        self._failures_alone: set[tuple[str, Hashable]] = set()
        self._only_reads_its_links: set[str] = set()

    def applied_to(self, company: Company) -> Company:
        if ports := self.ports.get(company.scenario):
            company = company.with_ports(ports)
        in_turns = company.scenario in self.takes_turns or self._may_write_to_links(company)
        return company.in_turns() if in_turns else company

    def fails_alone(self, job: str, cause: Cause) -> bool:
        """On any side, so that a failure by chance counts on both alike."""
        return (job, cause.manner) in self._failures_alone

    def note_a_failure_alone(self, job: str, cause: Cause) -> None:
        self._failures_alone.add((job, cause.manner))

    async def state_of_links(self, company: Company) -> int | None:
        """Take it before an attempt. None: there is nothing to find out."""
        if company.scenario in self.takes_turns or not self._may_write_to_links(company):
            return None
        if (state := await asyncio.to_thread(_state_of, company.links)) is None:
            self.takes_turns.add(company.scenario)
        return state

    async def note_a_pass(self, company: Company, links_before: int | None) -> None:
        if links_before is not None and links_before == await self.state_of_links(company):
            self._only_reads_its_links.add(company.scenario)

    def _may_write_to_links(self, company: Company) -> bool:
        """Two copies of such a job could spoil the user's real files."""
        is_left_to_us = bool(company.links) and company.jobs_at_once is None
        return is_left_to_us and company.scenario not in self._only_reads_its_links


def _state_of(paths: Iterable[str]) -> int | None:
    """A number that changes with any file below them. None: there are too many, or one cannot be read."""
    deadline, left, state = time.monotonic() + _SECONDS_TO_LIST_LINKS, list(paths), 0
    try:
        while left:
            if time.monotonic() > deadline:
                return None
            status = os.stat(path := left.pop())
            state ^= hash((path, status.st_mtime_ns, status.st_size))
            if os.path.isdir(path):
                with os.scandir(path) as entries:
                    left += (entry.path for entry in entries)
    except OSError:
        return None
    return state
