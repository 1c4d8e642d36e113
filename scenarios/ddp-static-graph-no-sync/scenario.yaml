title: Static-graph DDP trips an internal assert if its first backward is under no_sync
source: https://github.com/pytorch/pytorch/issues/143580
tags: [ddp, regression]
notes: >-
  Reported with NCCL; the assert is in DDP's reducer, which every backend uses.
error:
  exception: RuntimeError
  message: expect_autograd_hooks_ INTERNAL ASSERT FAILED
affects:
  - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: "==1.13.1", backends: [gloo], world_size: ">=1,<=4"}
variants:
  sync-first:
    role: workaround
    instead: Run one forward and backward pass outside no_sync() first, and zero the gradients.
    args: [--sync-first]
    affects:
      - {torch: "==1.13.1", backends: [gloo], world_size: ">=1,<=4"}
    unaffected:
      - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
