"""SGD and the averaging of gradients written out, so that there is no optimizer to watch."""

import common
import torch
import torch.distributed as dist
from torch.nn import functional as F

common.start()
model = common.mlp()
for step in range(20):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            dist.all_reduce(weight.grad)
            weight -= 0.1 * weight.grad / dist.get_world_size()
            weight.grad = None
    common.log(step, loss)
done = common.finish()
