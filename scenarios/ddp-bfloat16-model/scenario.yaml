title: DDP on gloo refuses a bfloat16 model
source: https://github.com/pytorch/pytorch/pull/113557
tags: [ddp]
notes: >-
  Gloo gives the same message for every dtype that it lacks.
error:
  exception: RuntimeError
  message: Invalid scalar type
affects:
  - {torch: ">=1.13.1,<=2.1.2", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
