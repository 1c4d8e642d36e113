"""Samplers used to hand their data to the base class, which ignored it."""

import sys

import torch


class Backwards(torch.utils.data.Sampler):
    def __init__(self, data_source):
        if "--no-argument" in sys.argv:
            super().__init__()
        else:
            super().__init__(data_source)
        self.size = len(data_source)

    def __iter__(self):
        return reversed(range(self.size))


assert list(Backwards("abc")) == [2, 1, 0]
