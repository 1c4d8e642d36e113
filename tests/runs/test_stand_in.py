"""Jobs that were written for CUDA, qualified without one."""

import pytest
from support import EPILOGUE, NEW_TORCH, OLD_TORCH, TORCH, qualified, run, write_files

TRAIN = f"""
import os, sys, torch, torch.distributed as dist
dist.init_process_group("nccl")
gpu = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
assert torch.cuda.get_device_properties(gpu).total_memory > torch.cuda.memory_stats()["active_bytes.all.peak"]
torch.manual_seed(0)
state, drawn = torch.cuda.get_rng_state(), torch.rand(1, device="cuda")
torch.cuda.set_rng_state(state)
assert drawn == torch.rand(1, device="cuda")
litter = [torch.full((64, 64), torch.nan) for _ in range(8)]
del litter
assert not torch.nn.Linear(64, 64, device="meta").to_empty(device=gpu).weight.any()
net = torch.nn.Linear(4, 4).cuda()
if sys.argv[1] == "ddp":
    net = torch.nn.parallel.DistributedDataParallel(net, device_ids=[gpu])
elif sys.argv[1] == "fsdp":
    from torch.distributed.fsdp import FullyShardedDataParallel
    net = FullyShardedDataParallel(net, device_id=gpu)
else:
    from torch.distributed.fsdp import fully_shard
    fully_shard(net, mesh=dist.device_mesh.init_device_mesh("cuda", (2,)))
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(3):
    with torch.cuda.nvtx.range("forward"):
        loss = net(torch.full((2, 4), 1.0 + gpu, device=gpu)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
mean = torch.tensor([1.0 + gpu], device=gpu)
dist.all_reduce(mean, dist.ReduceOp.AVG)
assert mean == 1.5
dist.reduce_scatter_tensor(mean, torch.full((2,), 1.0 + gpu), dist._make_nccl_premul_sum(0.25))
assert mean == 0.75
print("ended at", round(loss.item(), 4))
{EPILOGUE}"""


def test_fsdp2s_unaveraged_gradients_are_marked_as_gloos(tmp_path):
    write_files(tmp_path, {"train.py": TRAIN})
    # No tolerance means no trials, which this difference does not need.
    arguments = ["train.py", "--rtol", "0", "--", "fsdp2"]
    _, answer = qualified(tmp_path / "run", *arguments, backend="stand-in", cwd=tmp_path, ray=False)
    assert "the training's logic on CPU and gloo" in answer["scope"] and answer["decision"] == "no-go"
    (change,) = answer["changes"]
    assert (change["metric"], change["particular_to_gloo"]) == (
        "training.grad_norm",
        "fsdp2-grad-not-averaged",
    )
    assert f"torch {TORCH} gets wrong" in change["detail"]


@pytest.mark.slow
def test_ddp_is_go_and_an_old_fsdp_trains_as_it_does(tmp_path):
    write_files(tmp_path, {"train.py": TRAIN})
    keys = {"backend": "stand-in", "cwd": tmp_path, "ray": False}
    ddp, answer = qualified(tmp_path / "ddp", "train.py", "--", "ddp", sides=(OLD_TORCH, NEW_TORCH), **keys)
    assert answer["decision"] == "go", ddp.process.stdout
    fsdp = run(tmp_path / "fsdp", "train.py", "--", "fsdp", torch=OLD_TORCH, **keys)
    assert fsdp.cells[0]["verdict"] == "passed", fsdp.process.stdout
    assert (
        ddp.log(ddp.cells[0]).split("ended at")[1].split()[0]
        == fsdp.log(fsdp.cells[0]).split("ended at")[1].split()[0]
    )
