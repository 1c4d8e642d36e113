"""A small model with its optimizer and its scheduler, spread over the ranks in one of three ways."""

import importlib

import torch
import torch.distributed as dist
from ranks import DEVICE
from torch import nn


def find(name, *modules):
    """These APIs moved as they became public."""
    for module in modules:
        try:
            return getattr(importlib.import_module(f"torch.distributed.{module}"), name)
        except (ImportError, AttributeError):
            continue
    raise NotImplementedError(f"this release has no {name}")


def _mesh():
    return find("init_device_mesh", "device_mesh")(DEVICE, (dist.get_world_size(),))


def _fsdp2(model):
    return find("fully_shard", "fsdp", "_composable.fsdp")(model, mesh=_mesh())


def _tensor_parallel(model):
    mesh = _mesh()
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})


SPREADS = {"ddp": nn.parallel.DistributedDataParallel, "fsdp2": _fsdp2, "tp": _tensor_parallel}


def _whole(tensor):
    return (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().cpu()


class Training:
    def __init__(self, spread, parts, seed):
        """`parts` are the attributes that go into its checkpoint."""
        self.parts = parts
        torch.manual_seed(seed)
        # Tensor parallel needs even shards of the 840. FSDP2 gets uneven ones of the 3.
        self.model = nn.Sequential(nn.Linear(2, 840), nn.Linear(840, 3)).to(DEVICE)
        self.wrapped = SPREADS[spread](self.model)
        self.optimizer = torch.optim.AdamW(self.wrapped.parameters(), 0.01)
        if "scheduler" in parts:
            self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 20)

    def step(self, number):
        """With given gradients, so that neither the world size nor a bug in their reduction plays a part."""
        for weight in self.model.parameters():
            gradient = (torch.arange(weight.numel(), device=DEVICE) * (number + 3) % 17 - 8.5).view(
                weight.shape
            )
            if hasattr(weight, "placements"):
                distribute = find("distribute_tensor", "tensor", "_tensor")
                gradient = distribute(gradient, weight.device_mesh, weight.placements)
            weight.grad = gradient
        self.optimizer.step()
        self.optimizer.zero_grad()
        if "scheduler" in self.parts:
            self.scheduler.step()

    def values(self):
        """Plain numbers, which any release and any Python read alike."""
        found, parts = {}, self.parts
        for name, weight in self.model.named_parameters():
            found[name] = _whole(weight).flatten().tolist()
            for key, tensor in self.optimizer.state[weight].items() if "optimizer" in parts else ():
                found[f"{key} of {name}"] = _whole(tensor).flatten().tolist()
        if "optimizer" in parts:
            found["the learning rate"] = [self.optimizer.param_groups[0]["lr"]]
        if "scheduler" in parts:
            found["the scheduler's step"] = [self.scheduler.last_epoch]
        return found
