title: gather on gloo scrambles a transposed tensor
source: https://github.com/pytorch/pytorch/issues/74809
tags: [collectives, wrong-result]
error:
  exception: AssertionError
  message: gather scrambled a transposed tensor
  wrong_result: true
unsupported:
  - message: Tensors must be contiguous
affects:
  - {torch: ">=1.13.1,<=2.8.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  contiguous:
    role: workaround
    instead: Give gather tensor.contiguous().
    args: [--contiguous]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
