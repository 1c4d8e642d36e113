title: FSDP2 mixes the gradients of different parameters when ranks take different branches
source: https://github.com/pytorch/pytorch/pull/174862
tags: [fsdp, wrong-result]
notes: >-
  Only parameters that have a gradient enter the reduce-scatter. The experts here have one size, so the
  buffers line up and nothing fails.
requires:
  torch: ">=2.6"
  world_size: ">=2"
error:
  exception: AssertionError
  message: an expert received another expert's gradient
  wrong_result: true
unsupported:
  - message: '''Stream'' object has no attribute ''record_event'''
affects:
  - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  reduce-unused:
    role: workaround
    instead: From torch 2.13, call set_reduce_scatter_unused_params(True) on the sharded model.
    args: [--reduce-unused]
    requires: {torch: ">=2.13"}
    affects: []
    unaffected:
      - {torch: ">=2.13.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
