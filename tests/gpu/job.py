"""A small transformer on NCCL. Its arguments name what it uses, and what it does otherwise on the target."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

uses = set(sys.argv[1:])
changes = uses if os.environ.get("SIDE") == "new" else set()
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(64, 128), nn.Linear(128, 64)
        self.block = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)

    def forward(self, tokens):
        if "slow" in changes:
            torch.mm(torch.ones(16384, 16384, device="cuda"), torch.ones(16384, 8192, device="cuda"))
        if "hungry" in changes:
            torch.ones(200_000_000, device="cuda")
        return self.head(self.block(self.embed(tokens)))


net = Net().cuda()
if "fsdp2" in uses:
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    fully_shard(net, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
elif "graph" not in uses:
    net = nn.parallel.DistributedDataParallel(net)
net = torch.compile(net) if "compile" in uses else net
optimizer = torch.optim.AdamW(net.parameters(), 1e-3, fused=True, capturable="graph" in uses)
scaler = torch.amp.GradScaler(enabled="scaler" in uses)
tokens = torch.zeros(8, 32, dtype=torch.long, device="cuda")


def train():
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16, enabled="scaler" in uses):
        loss = nn.functional.cross_entropy(net(tokens).flatten(0, 1).float(), tokens.flatten())
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()


if "graph" in uses:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            train()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        train()
    train = graph.replay

torch.manual_seed(dist.get_rank())
for step in range(1, 131 if "never-waits" in uses else 31):
    if "never-waits" in uses and step == 4:  # DDP waits while it rebuilds its buckets
        torch.cuda.set_sync_debug_mode("error")
    tokens.random_(8 if "other-data" in changes and step >= 10 else 64)
    if "bad-index" in changes and step == 5:
        net(tokens + 100).sum().item()
    train()
    torch.cuda.reset_peak_memory_stats()
torch.cuda.set_sync_debug_mode("default")
torch.cuda.synchronize()
dist.destroy_process_group()
