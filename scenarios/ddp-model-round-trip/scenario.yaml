title: DDP stops averaging gradients after its model is converted and converted back
source: https://github.com/pytorch/pytorch/issues/104336
tags: [ddp, wrong-result]
notes: >-
  The report moves the model from the GPU to the CPU and back, and so does this script on CUDA. On CPU a
  round trip through float64 stands in for the move.
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: DDP stopped averaging after the model's round trip
  wrong_result: true
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
