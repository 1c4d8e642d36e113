"""A generator and a critic, each with an optimizer."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel


def mistake(samples, are_real):
    scores = critic(samples)
    return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, are_real))


common.start()
generator = DistributedDataParallel(common.mlp(nn.ReLU))
critic = DistributedDataParallel(nn.Sequential(nn.Linear(2, 32), nn.LeakyReLU(0.2), nn.Linear(32, 1)))
of_generator, of_critic = (
    torch.optim.Adam(each.parameters(), 2e-3, (0.5, 0.999)) for each in (generator, critic)
)
for step in range(15):
    real, fake = common.points()[1], generator(common.own(32, 16))
    of_critic.zero_grad()
    mistake(real, True).backward()
    mistake(fake.detach(), False).backward()
    of_critic.step()
    of_generator.zero_grad()
    loss = mistake(fake, True)
    loss.backward()
    of_generator.step()
    common.log(step, loss)
done = common.finish()
