title: A pipeline's first exchange sends and receives different dtypes, which aborts gloo
source: https://github.com/pytorch/pytorch/pull/165539
tags: [pipelining, crash, regression]
notes: >-
  The link is the fix, which describes the mismatch; the abort is what gloo makes of it.
requires:
  torch: ">=2.6"
  world_size: ">=2"
error:
  signal: SIGABRT
  message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: "==2.9.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.6.0,<=2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
