"""The smallest change to a project's conda packages that admits one release of torch.

rattler resolves, and keeps each package that it is told to prefer. If the needs fail as written, they are
all loosened, and then each that the answer breaks is put back unless it cannot be.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matrix.core.errors import Conflict
from matrix.core.text import listed, some_of
from matrix.environments.conda import Records, Solver, Unsolvable, admits, requires
from matrix.environments.request import CondaRecord
from matrix.environments.torch_family import follows_torch
from matrix.spec.conda_needs import CondaNeed


@dataclass(frozen=True)
class CondaFitting:
    solver: Solver
    firm: Sequence[CondaNeed]  # these never yield
    needs: Sequence[CondaNeed]
    old: Records  # the old side's
    may_yield: bool

    def records(self) -> Records:
        needs = list(self._available())
        try:
            return self._solve(needs, self.old)
        except Unsolvable as error:
            if not self.may_yield:
                raise Conflict(str(error)) from None
        was = {record["name"]: record for record in (*self.solver.newest(needs), *self.old)}
        preferred = list(was.values())
        held = {need: self._loosened(need, was) for need in needs}
        try:
            records = self._solve(list(filter(None, held.values())), preferred)
        except Unsolvable as error:
            raise Conflict(f"{self._in_the_way(list(filter(None, held.values())))}{error}") from None
        held |= {need: need for need in needs if _is_met(need, records)}
        for need in needs:
            for tighter in dict.fromkeys([need, replace(need, build="", checksum=""), CondaNeed(need.name)]):
                if not _is_met(tighter, records):
                    try:
                        trying = (held | {need: tighter}).values()
                        records = self._solve([*filter(None, [*trying, held[need]])], preferred)
                    except Unsolvable:
                        continue
                held[need] = tighter if tighter.version else held[need] or tighter
                break
        return records

    def _available(self) -> Iterator[CondaNeed]:
        """A build may be another platform's. A version that no channel has is not ours to replace."""
        offered = self.solver.newest([*self.needs, *self.firm])
        for need in (*self.firm, *self.needs):
            any_build = replace(need, build="", checksum="")
            if _is_met(need, offered) or self.solver.newest([need]):
                found = need
            elif need.checksum and self.solver.newest([replace(need, checksum="")]):
                raise Conflict(f"the channel's {need} does not have the checksum that is listed")
            elif need not in self.firm and self.solver.newest([any_build]):
                found = any_build
            else:
                raise Conflict(f"there is no {need} in {self.solver.channels_in_words(need)}")
            if need not in self.firm:
                yield found

    def _loosened(self, need: CondaNeed, was: dict[str, CondaRecord]) -> CondaNeed | None:
        """None for what a list has only because another package required it."""
        if need.build and any(requires(record, need.name) for record in was.values()):
            return None
        record = was.get(need.name)
        is_known = need.version or (record in self.old and not follows_torch(need.name))
        if record and is_known and (requires(record, "pytorch") or requires(record, "libtorch")):
            # An ancient version that sets no limit on torch is no way forward.
            return CondaNeed(need.name, f">={record['version']}", channel=need.channel)
        return CondaNeed(need.name, channel=need.channel)

    def _in_the_way(self, needs: list[CondaNeed]) -> str:
        """rattler's account is long, so the packages that fail even alone are named first."""
        names = []
        with contextlib.suppress(Unsolvable):
            self._solve([], [])
            for need in needs:
                try:
                    self._solve([need], [])
                except Unsolvable:
                    names.append(need.name)
        return f"no version of {some_of(names)} goes with {listed(self.firm)}. " if names else ""

    def _solve(self, needs: Sequence[CondaNeed], preferred: Records) -> Records:
        return self.solver.solve([*self.firm, *needs], preferred)


def _is_met(need: CondaNeed, records: Records) -> bool:
    return any(admits(need, record) for record in records)
