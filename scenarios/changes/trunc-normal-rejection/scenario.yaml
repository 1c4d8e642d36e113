title: trunc_normal_ draws other numbers from the same seed
source: https://github.com/pytorch/pytorch/pull/174997
tags: [init, random]
changed_in: "2.12"
instead: >-
  To keep the old start, load saved weights, or copy _no_grad_trunc_normal_ from nn/init.py of torch 2.10
  into the job. The old method can give far outliers.
needs_group: false
error: {exception: AssertionError, message: trunc_normal_ drew other numbers, wrong_result: true}
difference: {call: trunc_normal_, kind: random}
affects:
  - {torch: "2.12.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.10.0", backends: [gloo], world_size: 2}
variants:
  by-inversion:
    role: workaround
    args: [--by-inversion]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
