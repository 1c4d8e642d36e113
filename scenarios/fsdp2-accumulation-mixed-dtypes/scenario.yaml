title: FSDP2 gradient accumulation fails when a parameter is first used in the last microbatch
source: https://github.com/pytorch/pytorch/issues/196996
tags: [fsdp]
requires:
  torch: ">=2.6"
error:
  exception: AssertionError
  message: FSDP reduce-scatter expects uniform gradient dtype
unsupported:
  - message: '''Stream'' object has no attribute ''record_event'''
affects:
  - {torch: ">=2.7.1,<=2.14.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: "==2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  always-both:
    role: control
    args: [--always-both]
    requires: {torch: ">=2.7"}
    affects: []
    unaffected:
      - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
