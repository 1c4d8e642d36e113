title: With device_id, every rank takes memory on the first GPU
source: https://github.com/pytorch/pytorch/issues/149119
tags: [groups, nccl, cuda]
notes: >-
  Reported in March 2025. The fix, https://github.com/pytorch/pytorch/pull/149144, traces it to a tensor
  that barrier makes on the current device, whatever device_id says. The fix is in 2.7.1 and not in 2.7.0.
  The report's script calls set_device, which by the source avoids that cause, as
  https://github.com/pytorch/pytorch/issues/159262 also says; so here only the variants call it. It needs
  two ranks on one node that see each other's GPUs. Reported only: not run on a GPU.
requires:
  torch: ">=2.3"
  backends: [nccl]
  world_size: ">=2"
  nodes: 1
  gpus_per_rank: 1
error:
  exception: AssertionError
  message: opened a CUDA context on GPU 0
variants:
  no-device-id:
    role: control
    args: [--no-device-id, --set-device]
  set-device:
    role: workaround
    instead: Call torch.cuda.set_device with the rank's GPU before init_process_group.
    args: [--set-device]
