title: destroy_process_group hangs while a CUDA graph holds a captured NCCL collective
source: https://github.com/pytorch/pytorch/issues/115388
tags: [collectives, nccl, cuda, hang]
notes: >-
  Reported in December 2023. The workaround is from https://github.com/NVIDIA/TransformerEngine/pull/2367. The
  affected releases are not recorded. On 2.11.0 it hangs there with two ranks on one card, and the workaround
  passes.
env: {NCCL_ASYNC_ERROR_HANDLING: "0", TORCH_NCCL_ASYNC_ERROR_HANDLING: "0"}
timeout: 60
requires:
  torch: ">=1.10"
  backends: [nccl]
  world_size: ">=2"
error:
  hang: true
  stack: destroy_process_group
variants:
  reset-graph:
    role: workaround
    instead: Call reset() on the CUDA graph before destroy_process_group.
    args: [--reset-graph]
