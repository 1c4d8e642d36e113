title: Reading a fresh optimizer's state dict changes its first update
source: https://github.com/pytorch/pytorch/issues/164929
tags: [checkpoint, wrong-result]
requires:
  torch: ">=2.3"
error:
  exception: AssertionError
  message: reading the optimizer state changed the first update
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
