title: The mean of an unevenly sharded DTensor weights every shard equally
source: https://github.com/pytorch/pytorch/issues/162692
tags: [dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: sharded mean is wrong
  wrong_result: true
unsupported:
  - message: Cannot use ReduceOp.AVG with Gloo
affects:
  - {torch: ">=2.8.0,<=2.9.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
