title: broadcast on gloo ignores the strides of a view
source: https://github.com/pytorch/pytorch/issues/192920
tags: [collectives, wrong-result]
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: broadcast ignored the strides of a column view
  wrong_result: true
unsupported:
  - pattern: Tensors must be (contiguous|non-overlapping and dense)
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  contiguous:
    role: workaround
    instead: Broadcast view.contiguous(), and copy the result back into the view.
    args: [--contiguous]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
