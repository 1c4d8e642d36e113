title: Two forward passes through DDP with BatchNorm break the backward pass
source: https://github.com/pytorch/pytorch/issues/175024
tags: [ddp]
notes: >-
  DDP broadcasts the buffers in place before each forward pass, after the first pass has saved them for
  backward. The report calls it new in 2.6, but this script fails on the older releases too.
error:
  exception: RuntimeError
  pattern: 'modified by an inplace operation: \[torch\.(cuda\.)?FloatTensor \[\d+\]\] is at version'
affects:
  - {torch: ">=1.13.1,<=2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  no-broadcast:
    role: workaround
    instead: >-
      Give DistributedDataParallel broadcast_buffers=False. Each rank then keeps its own running statistics.
    args: [--no-broadcast]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
