"""A transformer whose step takes about 50 ms. Each rank ends with a line of its times and its numbers.

Two runs differ in speed by more than watching costs. So a watched run turns it off in every other step.
"""

import hashlib
import json
import sys
import time

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WARM_UP = 10  # steps


def watch(is_on):
    for listeners, all_of_them in heard:
        listeners[:] = all_of_them if is_on else []


common.start()
events = sys.modules["_matrix_rank.in_rank.training_steps"]
heard = [(each, list(each)) for each in (events.before_backward, events.before_step, events.after_step)]
clipping = sys.modules["torch.nn.utils.clip_grad"]
tapped = clipping._group_tensors_by_device_and_dtype
plain = sys.modules["torch.utils._foreach_utils"]._group_tensors_by_device_and_dtype
model = DistributedDataParallel(common.transformer(width=128, layers=4, dropout=0.1))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
losses, wall, cpu = [], [], []
for step in range(410):
    watch(step % 2 == 0)
    clipping._group_tensors_by_device_and_dtype = plain if step % 2 else tapped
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
seconds = {"CPU time": cpu[WARM_UP:], "wall time": wall[WARM_UP:]}
numbers = {"losses": " ".join(losses).encode(), "weights": bytes(weights.tolist())}
hashes = {name: hashlib.sha256(data).hexdigest() for name, data in numbers.items()}
print("TIMED", json.dumps({"seconds": seconds, **hashes}), flush=True)
done = common.finish()
