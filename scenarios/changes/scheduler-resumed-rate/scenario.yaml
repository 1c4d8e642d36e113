title: ExponentialLR and its like no longer change the rate when they are built with last_epoch
source: https://github.com/pytorch/pytorch/pull/149312
tags: [scheduler]
changed_in: "2.8"
instead: >-
  To keep the old rates on the new release, build the scheduler with a last_epoch that is one less, and call
  its step() once. They were one step ahead of a run that never stopped.
needs_group: false
error: {exception: AssertionError, message: the scheduler took no step, wrong_result: true}
difference: {call: [ExponentialLR, LinearLR, MultiplicativeLR, PolynomialLR]}
affects:
  - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.7.1", backends: [gloo], world_size: 2}
variants:
  step-once:
    role: workaround
    args: [--step-once]
    requires: {torch: ">=2.8"}
    affects: []
    unaffected:
      - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
