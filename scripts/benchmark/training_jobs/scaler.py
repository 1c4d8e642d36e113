"""float16 with a gradient scaler, which starts too high and so skips steps."""

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.mlp())
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20, growth_interval=8)
for step in range(24):
    inputs, wanted = common.points()
    with torch.autocast("cpu", torch.float16):
        outputs = model(inputs)
    loss = F.mse_loss(outputs.float(), wanted)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
