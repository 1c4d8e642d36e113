title: The gradient of hardswish is 0 at -3 and 1 at 3
source: https://github.com/pytorch/pytorch/pull/148049
tags: [layers]
changed_in: "2.8"
instead: Write torch.where(x.abs() <= 3, x * (x + 3) / 6, x.relu()) in its place.
needs_group: false
error: {exception: AssertionError, message: the gradient at the edges changed, wrong_result: true}
difference: {call: [hardswish, Hardswish], phase: backward}
affects:
  - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.7.1", backends: [gloo], world_size: 2}
variants:
  by-hand:
    role: workaround
    args: [--by-hand]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
