"""An MLP split by columns and then by rows, with the same data on every rank."""

import common
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional as F

common.start()
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
model = parallelize_module(common.mlp(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(12):
    inputs = torch.randn(32, 16)
    loss = F.mse_loss(model(inputs), common.curve(inputs))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
