title: With device_id, every rank takes memory on the first GPU
source: https://github.com/pytorch/pytorch/issues/149119
tags: [groups, nccl, cuda]
notes: >-
  Reported in March 2025. The fix, https://github.com/pytorch/pytorch/pull/149144, traces it to barrier. It
  needs two ranks on one node that see each other's GPUs. Reported only: not run on a GPU, and the affected
  releases are not recorded.
requires:
  torch: ">=2.3"
  backends: [nccl]
  world_size: ">=2"
  nodes: 1
error:
  exception: AssertionError
  message: opened a CUDA context on GPU 0
variants:
  no-device-id:
    role: control
    args: [--no-device-id]
