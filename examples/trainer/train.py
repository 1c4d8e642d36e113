"""torchrun --nproc-per-node 2 train.py"""

import torch
import torch.distributed as dist
from einops import rearrange
from model import make_model

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(make_model())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
with open("data/text.txt", "rb") as file:
    text = torch.tensor(list(file.read())).chunk(dist.get_world_size())[dist.get_rank()][None]

for step in range(10):
    logits = rearrange(model(text[:, :-1]), "batch time vocabulary -> batch vocabulary time")
    loss = torch.nn.functional.cross_entropy(logits, text[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.4f}")

done = dist.barrier(async_op=True)  # keep the handle, or gloo can deadlock when the group is destroyed
done.wait()
dist.destroy_process_group()
