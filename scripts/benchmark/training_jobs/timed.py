"""A transformer whose step takes about 50 ms. Each rank ends with a line of its times and its numbers."""

import hashlib
import json
import statistics
import time

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WARM_UP = 10  # steps

common.start()
model = DistributedDataParallel(common.transformer(width=128, layers=4, dropout=0.1))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
losses, wall, cpu = [], [], []
for _ in range(120):
    began, cpu_before = time.perf_counter(), time.process_time()
    words, following = common.sentences(count=6, length=64)
    loss = common.surprise(model(words), following)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item().hex())
    wall.append(time.perf_counter() - began)
    cpu.append(time.process_time() - cpu_before)
weights = nn.utils.parameters_to_vector(model.parameters()).detach().view(torch.uint8)
# Other processes lengthen the wall time of many steps, but hardly that of the fastest, or the CPU time.
# Only the mean has what a watcher does now and then.
seconds = {
    "mean CPU time": statistics.fmean(cpu[WARM_UP:]),
    "median wall time": statistics.median(wall[WARM_UP:]),
    "wall time at the first decile": statistics.quantiles(wall[WARM_UP:], n=10)[0],
}
numbers = {"losses": " ".join(losses).encode(), "weights": bytes(weights.tolist())}
hashes = {name: hashlib.sha256(data).hexdigest() for name, data in numbers.items()}
print("TIMED", json.dumps({"seconds": seconds, **hashes}), flush=True)
done = common.finish()
