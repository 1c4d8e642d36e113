title: F.linear on a DTensor sharded along the sequence axis fails in its internal view
source: https://github.com/pytorch/pytorch/issues/172102
tags: [dtensor, regression]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  - exception: RuntimeError
    message: Attempted to flatten multiple dimensions, with dimension 1 being sharded
  - exception: RuntimeError
    message: Attempted to flatten sharded dimension 1
affects:
  - {torch: ">=2.8.0,<=2.10.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.3.1,<=2.7.1", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
