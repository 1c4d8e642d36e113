title: An average over one rank leaves the last elements unwritten on NCCL
source: https://github.com/NVIDIA/nccl/issues/1950
tags: [collectives, nccl, cuda, wrong-result]
notes: >-
  The fault is NCCL's: reported on 2.27.5 and fixed in 2.29.7. The length is chosen from the way NCCL's
  one-rank kernel divides its input, not taken from the report. From 2.11.0 torch avoids that kernel in
  reduce_scatter (https://github.com/pytorch/pytorch/pull/170922), so this should pass there although its
  NCCL, 2.28.9, has the fault. The affected releases are not recorded. It has not been seen to fail: 2.11.0
  passes.
requires:
  torch: ">=1.13"
  backends: [nccl]
  world_size: "1"
error:
  exception: AssertionError
  message: a one-rank reduction left elements unwritten
  wrong_result: true
variants:
  sum:
    role: control
    args: [--sum]
