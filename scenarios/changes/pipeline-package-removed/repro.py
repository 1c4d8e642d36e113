"""The first package for pipelines ran all stages in one process."""

from torch.distributed.pipeline.sync import Pipe

assert callable(Pipe)
