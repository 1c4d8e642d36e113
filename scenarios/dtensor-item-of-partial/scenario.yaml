title: item() of a pending DTensor sum returns the rank's own part
source: https://github.com/pytorch/pytorch/pull/167598
tags: [dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: item() returned one rank's part of the sum
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
