title: FSDP2 on gloo sums gradients instead of averaging them
source: https://github.com/pytorch/pytorch/issues/162338
tags: [fsdp, wrong-result]
instead: Divide the gradients by the world size before you clip them or step.
requires:
  torch: ">=2.4"
error:
  exception: AssertionError
  message: FSDP2 gradient is not the average
  wrong_result: true
difference: {call: fully_shard, phase: backward, ratio: world_size}
unsupported:
  - message: Tried to instantiate dummy base class Stream
  - message: FSDP requires CUDA
  - message: '''Stream'' object has no attribute ''record_event'''
affects:
  - {torch: ">=2.7.1,<=2.8.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: "1"}
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
