title: SequentialLR with a milestone of 0 starts with its second scheduler
source: https://github.com/pytorch/pytorch/pull/185986
tags: [scheduler]
changed_in: "2.13"
instead: >-
  The old rates began at the skipped warm-up's start factor, by mistake. To begin there, multiply the
  optimizer's lr by that factor.
needs_group: false
error: {exception: AssertionError, message: the skipped warm-up no longer scales the rate, wrong_result: true}
difference: {call: SequentialLR}
affects:
  - {torch: "2.13.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.12.1", backends: [gloo], world_size: 2}
variants:
  lower-rate:
    role: workaround
    args: [--lower-rate]
    requires: {torch: ">=2.13"}
    affects: []
    unaffected:
      - {torch: "2.13.0..2.14.1", backends: [gloo], world_size: 2}
