"""Lock the fixed ports of an attempt on all of its nodes: known ones first, and others as its ranks ask."""

import asyncio
import os
from collections.abc import Callable, Iterable

from matrix.planning.company import UNSEEN_PORTS, Company, MustGiveWay
from matrix.supervision.in_driver.share import Placement
from matrix.supervision.in_slot.slot import BEAT_SECONDS, Slot
from matrix.supervision.remote import all_of


def holder_of(company: Company) -> str:
    return f"{company.scenario} of process {os.getpid()}"


class AttemptPorts:
    def __init__(self, placement: Placement) -> None:
        self._on_each_node = [share.slots[0] for share in placement]
        # Several nodes may be one machine. All attempts lock in one order, so no two can wait for each other.
        by_address = {share.address: share.slots[0] for share in placement}
        self._on_each_machine = [by_address[address] for address in sorted(by_address)]

    async def wait_for(self, company: Company, say: Callable[[str], None]) -> None:
        for port in sorted({*company.ports, *([UNSEEN_PORTS] if company.may_hide_a_port else [])}):
            for slot in self._on_each_machine:
                while holder := await slot.call(Slot.take_port, port, port not in company.ports):
                    wanted = f"port {port}" if port != UNSEEN_PORTS else "a port that is in use"
                    is_ours = holder.endswith(f" {os.getpid()}")
                    say(f"waiting for {wanted}, behind {'a cell of this run' if is_ours else holder}")
                    await asyncio.sleep(BEAT_SECONDS)

    async def grant(self, ports: Iterable[int]) -> None:
        """To wait now would use up the job's own time limits, so it must start again if one is held."""
        for port in ports:
            if any(await all_of([slot.call(Slot.take_port, port, False) for slot in self._on_each_machine])):
                raise MustGiveWay(port)
            await all_of([slot.call(Slot.permit_port, port) for slot in self._on_each_node])
