title: RowwiseParallel infers a wrong input width when the features do not divide evenly
source: https://github.com/pytorch/pytorch/issues/141335
tags: [tensor-parallel, dtensor]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: RuntimeError
  message: a and b must have same reduction dim
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  even:
    role: control
    args: [--even]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
