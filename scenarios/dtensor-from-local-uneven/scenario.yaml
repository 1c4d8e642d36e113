title: from_local on uneven chunks gives each rank another global shape, and gathering aborts
source: https://github.com/pytorch/pytorch/issues/110762
tags: [dtensor, crash]
notes: >-
  The report describes the wrong shape; the abort is what gloo makes of it, while NCCL returns a wrong table.
  from_local assumes even shards unless it is given the global shape and stride.
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  - {signal: SIGABRT, message: op.preamble.length <= op.nbytes}
  - {exception: AssertionError, message: gathered tensor differs, wrong_result: true}
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  explicit-shape:
    role: workaround
    instead: Give DTensor.from_local the global shape= and stride=.
    args: [--explicit-shape]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
