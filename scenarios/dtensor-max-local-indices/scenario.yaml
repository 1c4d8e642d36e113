title: max along a sharded dimension returns shard-local indices
source: https://github.com/pytorch/pytorch/issues/168940
tags: [dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: indices of the maximum are wrong
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.10.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
