title: scaled_dot_product_attention gives zeros, and not NaN, for a row that is wholly masked
source: https://github.com/pytorch/pytorch/pull/133882
tags: [layers]
changed_in: "2.5"
instead: >-
  If the job relies on NaN to find such rows, use output.masked_fill(~mask.any(-1, keepdim=True),
  torch.nan).
needs_group: false
error: {exception: AssertionError, message: a masked row is no longer NaN, wrong_result: true}
difference: {call: scaled_dot_product_attention, phase: forward}
affects:
  - {torch: "2.5.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.4.1", backends: [gloo], world_size: 2}
variants:
  fill-by-hand:
    role: workaround
    args: [--fill-by-hand]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
