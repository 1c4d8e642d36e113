title: all_to_all with lists of tensors is missing on gloo
source: https://github.com/pytorch/pytorch/issues/88245
tags: [collectives]
error:
  exception: RuntimeError
  pattern: gloo does not support alltoall
affects:
  - {torch: ">=1.13.1,<=2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  single:
    role: workaround
    instead: Put the pieces into one tensor, and call all_to_all_single.
    args: [--single]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
