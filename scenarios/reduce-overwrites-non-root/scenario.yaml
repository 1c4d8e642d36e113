title: reduce on gloo leaves partial sums in the tensors of the other ranks
source: https://github.com/pytorch/pytorch/issues/76527
tags: [collectives, wrong-result]
notes: >-
  The destination's sum is right. The report says that NCCL leaves the other ranks' tensors alone, so code
  that reuses them breaks when it moves to gloo.
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: reduce overwrote the input of a sending rank
  wrong_result: true
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
