title: to_local then from_local on a pending DTensor sum multiplies the gradient
source: https://github.com/pytorch/pytorch/issues/172932
tags: [dtensor, wrong-result]
incidental: [sum]
requires:
  torch: ">=2.5"
  world_size: ">=2"
error:
  exception: AssertionError
  message: the round trip changed the gradient
  wrong_result: true
affects:
  - {torch: ">=2.5.1,<=2.10.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  grad-placements:
    role: workaround
    instead: Give to_local grad_placements=[Replicate()].
    args: [--grad-placements]
    affects: []
    unaffected:
      - {torch: ">=2.5.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
