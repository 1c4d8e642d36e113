title: DDP on NCCL drops the imaginary part of complex gradients
source: https://github.com/pytorch/pytorch/issues/158753
tags: [ddp, nccl, cuda, wrong-result]
notes: >-
  Reported in July 2025; the fix is https://github.com/pytorch/pytorch/pull/166863. The affected releases are
  not recorded. It has not been seen to fail: 2.11.0 passes with two ranks on one card.
requires:
  torch: ">=1.9"
  backends: [nccl]
error:
  exception: AssertionError
  message: DDP changed a complex gradient
  wrong_result: true
unsupported:
  - message: data type is not supported for NCCL process group
variants:
  reduce-by-hand:
    role: workaround
    instead: >-
      Run the backward pass under no_sync(), and average the complex gradients yourself with all_reduce.
    args: [--reduce-by-hand]
