title: all_gather on NCCL permutes the values of a channels-last tensor
source: https://github.com/pytorch/pytorch/issues/163483
tags: [collectives, nccl, cuda, wrong-result]
notes: >-
  Reported in September 2025. The affected releases are not recorded. It has not been seen to fail: 2.11.0
  passes with two ranks on one card.
requires:
  backends: [nccl]
  world_size: ">=2"
error:
  exception: AssertionError
  message: all_gather permuted a channels-last tensor
  wrong_result: true
unsupported:
  - message: Tensors must be contiguous
