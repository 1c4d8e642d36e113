title: A zero-bubble schedule sums the gradients of an op's two outputs for its weight
source: https://github.com/pytorch/pytorch/issues/170277
tags: [pipelining, wrong-result]
incidental: [scale_grads]
notes: >-
  Earlier releases are left out: 2.8 rejects an op with two outputs by a bare assert, and before that the
  schedule deadlocks on gloo (see pipeline-1f1b-hang). The abort on 2.9.1, listed as unsupported, is another
  bug (see pipeline-handshake-dtype-abort).
requires:
  torch: ">=2.9"
  world_size: ">=2"
error:
  exception: AssertionError
  message: split backward gave a wrong weight gradient
  wrong_result: true
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: "==2.10.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
