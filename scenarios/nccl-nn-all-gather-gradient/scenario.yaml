title: The differentiable all_gather returns uninitialized gradients on NCCL
source: https://github.com/pytorch/pytorch/issues/120386
tags: [collectives, nccl, cuda, wrong-result]
notes: >-
  Reported in February 2024. The fix, https://github.com/pytorch/pytorch/pull/120582, explains that the result
  is thrown away when the incoming gradient is not contiguous. The affected releases are not recorded. It has
  not been seen to fail: 2.11.0 passes with two ranks on one card.
requires:
  torch: ">=1.13"
  backends: [nccl]
  world_size: ">=2"
error:
  exception: AssertionError
  message: all_gather's backward lost the gradient
  wrong_result: true
