title: A pipeline cannot send back an input gradient that is an expanded view
source: https://github.com/NVIDIA-NeMo/Automodel/pull/3318
tags: [pipelining, regression]
notes: >-
  The abort on 2.9.1, listed as unsupported, is another bug (see pipeline-handshake-dtype-abort). NCCL's
  two wordings, up to 2.14.1 and in 2.16.0, are read from the sources and have not been seen here on a GPU.
requires:
  torch: ">=2.6"
  world_size: ">=2"
error:
  - {exception: RuntimeError, message: input tensor has to be contiguous}
  - {exception: ValueError, message: Tensors for P2P must be non-overlapping and dense, stack: _batch_p2p}
  - {exception: ValueError, message: Tensors must be contiguous, stack: _batch_p2p}
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.6.0,<=2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: "==2.10.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  scale-first:
    role: workaround
    instead: >-
      Scale a stage's input before you sum it, as in (x * 0.5).sum(), so that its gradient is no expanded
      view.
    args: [--scale-first]
    requires: {torch: ">=2.10"}
    affects: []
    unaffected:
      - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
