"""A language model of 110 million parameters under DDP and AdamW, which resumes a cosine schedule."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

WIDTH, LAYERS, WORDS, LENGTH = 768, 12, 32_000, 256


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )

    def forward(self, tokens):
        x, mask = self.embedding(tokens), nn.Transformer.generate_square_subsequent_mask(LENGTH)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return F.linear(F.layer_norm(x, [WIDTH]), self.embedding.weight) / WIDTH


dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
optimizer.param_groups[0]["initial_lr"] = 3e-4
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60, last_epoch=19)
for tokens in torch.randint(WORDS, (dist.get_world_size(), 3, 2, LENGTH + 1))[dist.get_rank()]:
    F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
dist.barrier()
dist.destroy_process_group()
