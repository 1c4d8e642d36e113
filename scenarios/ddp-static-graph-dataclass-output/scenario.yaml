title: Static-graph DDP does not average gradients if the model returns a dataclass
source: https://github.com/pytorch/pytorch/pull/93125
tags: [ddp, wrong-result]
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: the gradient behind a dataclass output was not averaged
  wrong_result: true
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  dynamic:
    role: control
    args: [--dynamic]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
