title: FSDP2 skips its mixed-precision input cast when activation checkpointing recomputes
source: https://github.com/pytorch/pytorch/issues/150140
tags: [fsdp]
requires:
  torch: ">=2.6"
error:
  exception: RuntimeError
  message: mat1 and mat2 must have the same dtype
unsupported:
  - message: '''Stream'' object has no attribute ''record_event'''
affects:
  - {torch: ">=2.7.1,<=2.12.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.13.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  cast-first:
    role: control
    args: [--cast-first]
    requires: {torch: ">=2.7"}
    affects: []
    unaffected:
      - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
