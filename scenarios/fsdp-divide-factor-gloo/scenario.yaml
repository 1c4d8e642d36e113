title: FSDP2's divide factor asks gloo for a reduce op that it lacks
source: https://github.com/pytorch/pytorch/issues/155223
notes: This looks only for the error; fsdp-divide-factor-ignored checks the value.
tags: [founding, fsdp, regression]
requires:
  torch: ">=2.7"  # FSDP2 does not run on CPU before
  backends: [gloo, gloo-cuda]
error:
  exception: RuntimeError
  message: Cannot use ReduceOp.PREMUL_SUM with Gloo
affects:
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: ">=2"}
unaffected:
  - {torch: ">=2.7.1,<=2.8.0", backends: [gloo]}
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: 1}
variants:
  bfloat16:
    args: [--bfloat16]
