"""The two ways to save and load a training's state."""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from training import find


class TorchSave:
    """Each rank saves its own state, DTensors and all."""

    def __init__(self, training, folder):
        self._parts = {name: getattr(training, name) for name in training.parts}
        self._path = os.path.join(folder, f"rank{dist.get_rank()}.pt")

    def save(self):
        torch.save({name: part.state_dict() for name, part in self._parts.items()}, self._path)

    def load(self):
        for name, state in torch.load(self._path).items():
            self._parts[name].load_state_dict(state)


class Dcp:
    """torch.distributed.checkpoint, which loads into the state that the reader already has."""

    def __init__(self, training, folder):
        self._training, self._folder = training, os.path.join(folder, "dcp")
        if "optimizer" in training.parts:
            states = find("get_state_dict", "checkpoint.state_dict")(training.wrapped, training.optimizer)
            self._state = dict(zip(("model", "optimizer"), states))
        else:
            self._state = {"model": training.model.state_dict()}
        if "scheduler" in training.parts:
            self._state["scheduler"] = training.scheduler.state_dict()

    def save(self):
        save = getattr(dcp, "save", None) or dcp.save_state_dict
        save(self._state, storage_writer=dcp.FileSystemWriter(self._folder))

    def load(self):
        training, state = self._training, self._state
        load = getattr(dcp, "load", None) or dcp.load_state_dict
        load(state, storage_reader=dcp.FileSystemReader(self._folder))
        if "optimizer" in state:
            find("set_state_dict", "checkpoint.state_dict")(
                training.wrapped,
                training.optimizer,
                model_state_dict=state["model"],
                optim_state_dict=state["optimizer"],
            )
        else:
            training.model.load_state_dict(state["model"])
        if "scheduler" in state:
            training.scheduler.load_state_dict(state["scheduler"])


FORMATS = {"save": TorchSave, "dcp": Dcp}
