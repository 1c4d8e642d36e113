title: all_gather on NCCL permutes the values of a channels-last tensor
source: https://github.com/pytorch/pytorch/issues/163483
tags: [collectives, nccl, cuda, wrong-result]
notes: >-
  Reported in September 2025. Reported only: not run on a GPU, and the affected releases are not recorded.
requires:
  backends: [nccl]
  world_size: ">=2"
error:
  exception: AssertionError
  message: all_gather permuted a channels-last tensor
  wrong_result: true
unsupported:
  - message: Tensors must be contiguous
