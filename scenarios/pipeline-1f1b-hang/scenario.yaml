title: A 1F1B pipeline step deadlocks on gloo
source: https://github.com/pytorch/pytorch/pull/152938
tags: [pipelining, hang]
notes: >-
  The link is the fix for schedules that waited on only one of a batch's sends and receives. That 1F1B hangs
  for this reason is inferred from the stacks and from the release in which it stops. The abort on 2.9.1,
  listed as unsupported, is another bug (see pipeline-handshake-dtype-abort).
timeout: 10
requires:
  torch: ">=2.4"
  world_size: ">=2"
error:
  hang: true
  stack: _step_microbatches
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: ">=2.4.1,<=2.7.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: "==2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
