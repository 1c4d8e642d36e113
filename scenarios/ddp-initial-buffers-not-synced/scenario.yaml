title: DDP with broadcast_buffers=False no longer copies rank 0's buffers at construction
source: https://github.com/pytorch/pytorch/issues/111138
tags: [ddp, wrong-result, regression]
notes: >-
  The change in 2.1 was deliberate, but silent: parameters are still copied, so a checkpoint loaded on rank
  0 alone reaches the other ranks in part.
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: DDP did not copy the buffers of rank 0 at construction
  wrong_result: true
affects:
  - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: "==1.13.1", backends: [gloo], world_size: ">=2,<=4"}
