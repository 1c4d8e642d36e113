title: Compiling DDP fails where a float crosses from one bucket's graph to the next
source: https://github.com/pytorch/pytorch/issues/196227
tags: [compile, ddp, regression]
notes: The workaround is from https://github.com/pytorch/pytorch/issues/134182.
instead: >-
  Set torch._dynamo.config.optimize_ddp = False. Gradients are then reduced only after each compiled
  backward graph, which can be slower.
requires: {torch: ">=2.3"}
error:
  exception: BackendCompilerFailed
  message: "'float' object has no attribute 'meta'"
  stack: _dynamo/backends/distributed.py
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.3.1..2.6.0", backends: [gloo], world_size: 2}
variants:
  whole-graph:
    role: workaround
    args: [--whole-graph]
    affects: []
    unaffected:
      - {torch: "2.3.1..2.14.1", backends: [gloo], world_size: 2}
