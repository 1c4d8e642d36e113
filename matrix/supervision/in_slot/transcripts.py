"""What each rank of a launcher printed, from the copies that the probe `transcript` sends."""

from matrix.core.grouping import grouped
from matrix.supervision.in_slot.output import Output
from matrix.supervision.in_slot.process_tree import Process, ProcessTree

_MOST_PROCESSES = 256


class Transcripts:
    def __init__(self) -> None:
        self._by_author: dict[Process, Output] = {}  # a process may print before it is known to be a rank

    def add(self, author: Process, chunk: bytes) -> None:
        if author not in self._by_author:
            if len(self._by_author) >= _MOST_PROCESSES:  # a job may start helpers without end
                self._by_author = {
                    p: said for p, said in self._by_author.items() if p.is_a_rank or p.connected
                }
            self._by_author[author] = Output(())
        self._by_author[author].add(chunk)

    def by_rank(self, tree: ProcessTree) -> dict[int, str]:
        """A command may start its ranks more than once."""
        texts = grouped((tree.rank_of(p), said.text()) for p, said in self._by_author.items() if p.is_a_rank)
        return {rank: "".join(parts) for rank, parts in texts.items()}
