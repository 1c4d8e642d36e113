title: nll_loss with class weights over a sharded batch averages the ranks' means
source: https://github.com/pytorch/pytorch/issues/185167
tags: [dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: weighted mean loss is wrong
  wrong_result: true
unsupported:
  - message: Cannot use ReduceOp.AVG with Gloo
affects:
  - {torch: ">=2.8.0,<=2.13.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.14.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
