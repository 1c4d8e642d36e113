title: CosineAnnealingLR with last_epoch starts at the optimizer's rate, and not on its curve
source: https://github.com/pytorch/pytorch/pull/149312
tags: [scheduler]
changed_in: "2.8"
instead: >-
  Build the scheduler without last_epoch, and call its step() last_epoch + 1 times. Or restore the
  optimizer's state first, which holds the rate.
needs_group: false
error: {exception: AssertionError, message: the resumed rate is off the curve, wrong_result: true}
difference: {call: CosineAnnealingLR}
affects:
  - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.7.1", backends: [gloo], world_size: 2}
variants:
  fast-forward:
    role: workaround
    args: [--fast-forward]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
