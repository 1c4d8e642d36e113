title: scatter on gloo ignores the strides of its inputs
source: https://github.com/pytorch/pytorch/issues/24836
tags: [collectives, wrong-result]
error:
  exception: AssertionError
  message: scatter ignored the strides of its input
  wrong_result: true
unsupported:
  - message: Tensors must be contiguous
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  contiguous:
    role: workaround
    instead: Call contiguous() on each tensor that you give to scatter.
    args: [--contiguous]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
