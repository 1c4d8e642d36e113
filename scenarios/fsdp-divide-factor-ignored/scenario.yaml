title: FSDP2 on gloo silently ignores its divide factor
source: https://github.com/pytorch/pytorch/issues/155223
tags: [founding, fsdp, wrong-result]
requires:
  torch: ">=2.7"  # FSDP2 does not run on CPU before
  backends: [gloo, gloo-cuda]
  world_size: ">=2"
error:
  exception: AssertionError
  message: the divide factor was not applied
  wrong_result: true
unsupported:
  - message: Cannot use ReduceOp.PREMUL_SUM with Gloo
affects:
  - {torch: ">=2.7.1,<=2.8.0", backends: [gloo]}
refuses:
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo]}
