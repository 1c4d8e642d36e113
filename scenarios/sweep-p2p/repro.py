"""One point-to-point call against an answer computed with no communication.

Arguments: CALL DTYPE LAYOUT sync|async world|subgroup
"""

import functools
import sys

import ranks
import torch.distributed as dist
from tensors import Tensors


@functools.lru_cache(None)
def subgroup(*members):
    return dist.new_group(list(members))


class PointToPoint:
    """One method a call. Ranks are global ranks throughout."""

    def __init__(self, dtype, layout, mode, group):
        self.layout, self.is_async = layout, mode == "async"
        self.tensors = Tensors("uint8" if dtype == "none" else dtype, layout)
        self.rank, world_size = dist.get_rank(), dist.get_world_size()
        # A message needs two ranks, so a subgroup of a world of two keeps rank 0.
        self.members = list(range(group == "subgroup" and world_size > 2, world_size))
        self.group = subgroup(*self.members) if group == "subgroup" else None
        self.problems = []

    def message(self, sender, receiver, tag=0):
        return self.tensors.values(sender, 10 * receiver + tag, extra=2 * sender + receiver + tag)

    def expect(self, name, got, want):
        if got != want:
            self.problems.append(f"{name} is {got!r:.200}, not {want!r:.200}")

    def relay(self, send, receive):
        """Up the line of members and down again: an order that cannot deadlock, whatever is buffered."""
        for line in (self.members, self.members[::-1]):
            place = line.index(self.rank)
            if place > 0:
                receive(line[place - 1])
            if place < len(line) - 1:
                send(line[place + 1])
                ranks.note_a_message_sent()

    def send(self, peer, tags=(0,)):
        function = dist.isend if self.is_async else dist.send
        tensors = {tag: self.tensors.input(self.message(self.rank, peer, tag)) for tag in tags}
        works = [function(tensors[tag], peer, self.group, tag) for tag in tags]
        if self.is_async:
            for work in works:
                work.wait()

    def receive(self, peer, tags=(0,), named=True):
        function = dist.irecv if self.is_async else dist.recv
        tensors = {tag: self.tensors.output(self.message(peer, self.rank, tag)) for tag in tags}
        for result in [function(tensors[tag], peer if named else None, self.group, tag) for tag in tags]:
            if self.is_async:
                result.wait()
            else:
                self.expect("the sender", result, peer)

    def send_recv(self):
        self.relay(self.send, self.receive)

    def any_source(self):
        self.relay(self.send, lambda peer: self.receive(peer, named=False))

    def tagged(self):
        # A blocking send may wait for its receive, and NCCL is documented to match by order alone.
        order = (2, 1) if self.is_async and ranks.BACKEND != "nccl" else (1, 2)
        self.relay(lambda peer: self.send(peer, (1, 2)), lambda peer: self.receive(peer, order))

    def batch_isend_irecv(self):
        place = self.members.index(self.rank)
        before, after = self.members[place - 1], self.members[(place + 1) % len(self.members)]
        batch = [
            dist.P2POp(dist.isend, self.tensors.input(self.message(self.rank, after)), after, self.group),
            dist.P2POp(dist.irecv, self.tensors.output(self.message(before, self.rank)), before, self.group),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()

    def send_object_list(self):
        send_objects, receive_objects = dist.send_object_list, dist.recv_object_list

        def objects(sender):
            if self.layout == "empty":
                return [{}, ""]
            return [{"rank": sender}, "x" * (1 + 1000 * sender * (self.layout == "uneven"))]

        def receive(peer):
            got = [None, None]
            self.expect("the sender", receive_objects(got, peer, self.group), peer)
            self.expect("the result", got, objects(peer))

        self.relay(lambda peer: send_objects(objects(self.rank), peer, self.group), receive)


def check():
    call, *settings = sys.argv[1:]
    case = PointToPoint(*settings)
    if case.rank not in case.members:
        return ranks.ABSENT
    getattr(case, call)()
    return case.problems + case.tensors.problems()


ranks.run(check)
