title: Pipeline shape inference runs an extra forward that updates BatchNorm statistics
source: https://github.com/pytorch/pytorch/pull/188558
tags: [pipelining, wrong-result]
notes: >-
  The abort on 2.9.1, listed as unsupported, is another bug (see pipeline-handshake-dtype-abort).
requires:
  torch: ">=2.6"
  world_size: ">=2"
error:
  exception: AssertionError
  message: shape inference changed the module's buffers
  wrong_result: true
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: ">=2.6.0,<=2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.10.0,<=2.13.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.14.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
