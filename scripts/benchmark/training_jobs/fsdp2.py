"""A transformer whose blocks are sharded by FSDP2."""

import common
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

common.start()
model, mesh = common.transformer(), init_device_mesh("cpu", (dist.get_world_size(),))
for part in (*model[1:3], model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
for step in range(12):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
