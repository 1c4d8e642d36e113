"""torchrun --nproc-per-node 2 -m pytest tests"""

import pytest
import torch
import torch.distributed as dist
from model import gather_logits, make_model


@pytest.fixture(scope="module")
def rank():
    dist.init_process_group("gloo")
    yield dist.get_rank()
    done = dist.barrier(async_op=True)
    done.wait()
    dist.destroy_process_group()


def test_shape():
    assert make_model()(torch.zeros(1, 3, dtype=torch.long)).shape == (1, 3, 256)


def test_gather_logits(rank):
    whole = torch.arange(24.0).view(1, 2, 12)
    share = whole.chunk(dist.get_world_size(), -1)[rank].contiguous()
    assert gather_logits(share).tolist() == whole.tolist()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    assert make_model().cuda()(torch.zeros(1, dtype=torch.long, device="cuda")).is_cuda
