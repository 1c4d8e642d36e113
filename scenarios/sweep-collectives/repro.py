"""One collective against an answer computed with no communication.

Arguments: CALL OP DTYPE LAYOUT sync|async world|subgroup
"""

import functools
import sys
import time

import ranks
import torch
import torch.distributed as dist
from tensors import Tensors

FACTOR = 0.5
FOLDS = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PREMUL_SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


@functools.lru_cache(None)
def subgroup(*members):
    return dist.new_group(list(members))


class Collectives:
    """One method a call. Ranks are global ranks throughout."""

    def __init__(self, op, dtype, layout, mode, group):
        self.op, self.layout, self.is_async = op, layout, mode == "async"
        self.tensors = Tensors("uint8" if dtype == "none" else dtype, layout)
        self.members = list(range(group == "subgroup", dist.get_world_size()))
        self.group = subgroup(*self.members) if group == "subgroup" else None
        self.rank, self.root = dist.get_rank(), self.members[-1]
        self.is_root = self.rank == self.root
        self.problems = []
        # An average rounds, and so does a half-precision sum over very many ranks.
        dtype = self.tensors.dtype
        rounds = (dtype.is_floating_point or dtype.is_complex) and (op == "AVG" or len(self.members) > 32)
        self.tolerance = 8 * torch.finfo(dtype).eps if rounds else 0

    def call(self, function, *args, **kwargs):
        if self.op == "PREMUL_SUM":
            kwargs["op"] = dist._make_nccl_premul_sum(FACTOR)
        elif self.op != "none":
            kwargs["op"] = getattr(dist.ReduceOp, self.op)
        work = function(*args, group=self.group, async_op=self.is_async, **kwargs)
        if self.is_async:
            work.wait()

    def values(self, rank, part=0, extra=None):
        if self.op == "PRODUCT":  # must fit int8 at any world size
            return self.tensors.values(rank, part, extra, largest=3 if rank < 4 else 1, scaled=False)
        return self.tensors.values(rank, part, extra)

    def reduced(self, part=0, extra=None):
        dtype = self.tensors.dtype
        wide = torch.float64 if dtype.is_floating_point else dtype
        total = functools.reduce(FOLDS[self.op], [self.values(r, part, extra).to(wide) for r in self.members])
        if self.op == "AVG":
            total = total / len(self.members)
        elif self.op == "PREMUL_SUM":
            total = total * FACTOR
        return total.to(dtype)

    def reducible(self, want, part=0):
        return self.tensors.in_place(self.values(self.rank, part), want, self.is_root, self.tolerance)

    def expect(self, got, want):
        if got != want:
            self.problems.append(f"the result is {got!r:.200}, not {want!r:.200}")

    def all_reduce(self):
        self.call(dist.all_reduce, self.reducible(self.reduced()))

    def all_reduce_coalesced(self):
        self.call(dist.all_reduce_coalesced, [self.reducible(self.reduced(part), part) for part in (0, 1)])

    def reduce(self):
        # The call is documented as in place, with a result only on the root.
        self.call(dist.reduce, self.reducible(self.reduced() if self.is_root else None), self.root)

    def reduce_scatter(self):
        inputs = [self.tensors.input(self.values(self.rank, r, extra=r)) for r in self.members]
        output = self.tensors.output(self.reduced(self.rank, extra=self.rank), self.tolerance)
        self.call(dist.reduce_scatter, output, inputs)

    def reduce_scatter_tensor(self):
        whole = self.tensors.input(torch.cat([self.values(self.rank, r) for r in self.members]))
        output = self.tensors.output(self.reduced(self.rank), self.tolerance)
        self.call(dist.reduce_scatter_tensor, output, whole)

    def broadcast(self):
        place = self.tensors.input if self.is_root else self.tensors.output
        self.call(dist.broadcast, place(self.values(self.root)), self.root)

    def all_gather(self):
        outputs = [self.tensors.output(self.values(r, extra=r)) for r in self.members]
        self.call(dist.all_gather, outputs, self.tensors.input(self.values(self.rank, extra=self.rank)))

    def all_gather_into_tensor(self):
        whole = self.tensors.output(torch.cat([self.values(r) for r in self.members]))
        self.call(dist.all_gather_into_tensor, whole, self.tensors.input(self.values(self.rank)))

    def all_gather_coalesced(self):
        outputs = [[self.tensors.output(self.values(r, part)) for part in (0, 1)] for r in self.members]
        inputs = [self.tensors.input(self.values(self.rank, part)) for part in (0, 1)]
        self.call(dist.all_gather_coalesced, outputs, inputs)

    def gather(self):
        outputs = [self.tensors.output(self.values(r)) for r in self.members] if self.is_root else None
        self.call(dist.gather, self.tensors.input(self.values(self.rank)), outputs, self.root)

    def scatter(self):
        inputs = [self.tensors.input(self.values(r)) for r in self.members] if self.is_root else None
        self.call(dist.scatter, self.tensors.output(self.values(self.rank)), inputs, self.root)

    def exchanged(self):
        def message(sender, receiver):
            return self.values(sender, receiver, extra=2 * sender + receiver)

        return [message(self.rank, r) for r in self.members], [message(r, self.rank) for r in self.members]

    def all_to_all(self):
        sent, received = self.exchanged()
        outputs = [self.tensors.output(each) for each in received]
        self.call(dist.all_to_all, outputs, [self.tensors.input(each) for each in sent])

    def all_to_all_single(self):
        sent, received = self.exchanged()
        splits = [[len(each) for each in side] for side in (received, sent) if self.layout == "uneven"]
        output, whole = self.tensors.output(torch.cat(received)), self.tensors.input(torch.cat(sent))
        self.call(dist.all_to_all_single, output, whole, *splits)

    def barrier(self):
        self.holds_back(lambda: self.call(dist.barrier))

    def monitored_barrier(self):
        self.holds_back(lambda: dist.monitored_barrier(self.group))

    def holds_back(self, barrier):
        store = ranks.store()
        if ranks.BACKEND == "nccl":
            barrier()  # the first call makes the communicator, which holds every rank back by itself
        if self.is_root:
            time.sleep(0.05)  # a barrier that does not wait lets the others through meanwhile
        store.add("arrived", 1)
        barrier()
        self.expect(store.add("arrived", 0), len(self.members))

    def object(self, rank):
        if self.layout == "empty":
            return {}
        return {"rank": rank, "text": "x" * (1 + 1000 * rank * (self.layout == "uneven"))}

    def objects(self):
        return [self.object(r) for r in self.members]

    def broadcast_object_list(self):
        got = self.objects() if self.is_root else [None] * len(self.members)
        dist.broadcast_object_list(got, self.root, self.group)
        self.expect(got, self.objects())

    def all_gather_object(self):
        got = [None] * len(self.members)
        dist.all_gather_object(got, self.object(self.rank), self.group)
        self.expect(got, self.objects())

    def gather_object(self):
        got = [None] * len(self.members) if self.is_root else None
        dist.gather_object(self.object(self.rank), got, self.root, self.group)
        self.expect(got, self.objects() if self.is_root else None)

    def scatter_object_list(self):
        got = [None]
        dist.scatter_object_list(got, self.objects() if self.is_root else None, self.root, self.group)
        self.expect(got, [self.object(self.rank)])


def check():
    call, *settings = sys.argv[1:]
    case = Collectives(*settings)
    if case.rank not in case.members:
        return ranks.ABSENT
    getattr(case, call)()
    return case.problems + case.tensors.problems()


ranks.run(check)
