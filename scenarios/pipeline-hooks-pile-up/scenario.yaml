title: Gradient hooks on a pipeline stage's input survive into later steps
source: https://github.com/pytorch/pytorch/issues/185331
tags: [pipelining, wrong-result]
notes: >-
  The abort on 2.9.1, listed as unsupported, is another bug (see pipeline-handshake-dtype-abort).
requires:
  torch: ">=2.6"
  world_size: ">=2"
error:
  exception: AssertionError
  message: hooks from earlier steps fired again
  wrong_result: true
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: ">=2.6.0,<=2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.10.0,<=2.14.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: "==2.16.0", backends: [gloo], world_size: ">=2,<=4"}
