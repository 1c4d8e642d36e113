title: A compiled differentiable all-gather with an explicit wait gives a wrong gradient
source: https://github.com/pytorch/pytorch/issues/148701
tags: [compile, collectives, wrong-result]
requires:
  torch: ">=2.4"
error:
  exception: AssertionError
  message: the all-gather's gradient is wrong
  wrong_result: true
affects:
  - {torch: ">=2.4.1,<=2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  eager:
    role: control
    args: [--eager]
    requires: {torch: ">=2.6"}
    affects: []
    unaffected:
      - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
