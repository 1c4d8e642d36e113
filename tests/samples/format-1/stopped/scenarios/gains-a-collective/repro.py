import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
whole = torch.ones(2, dtype=getattr(torch, sys.argv[1]))
if sys.argv[2:]:
    dist.all_reduce(whole)
else:
    dist.reduce_scatter_tensor(torch.empty_like(whole[:1]), whole)
done = dist.barrier(async_op=True)
done.wait()
dist.destroy_process_group()
