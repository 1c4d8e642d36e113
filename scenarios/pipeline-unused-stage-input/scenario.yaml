title: A pipeline fails in backward when a stage ignores one of its inputs
source: https://github.com/pytorch/pytorch/issues/152827
tags: [pipelining]
notes: >-
  Before 2.8 this pipeline deadlocks on gloo for another reason (see pipeline-1f1b-hang), so those releases
  are left out. The abort on 2.9.1, listed as unsupported, is another bug (see
  pipeline-handshake-dtype-abort).
requires:
  torch: ">=2.8"
  world_size: ">=2"
error:
  - exception: RuntimeError
    message: has gradients None and is expecting to send gradients
  - exception: RuntimeError
    message: One of the differentiated Tensors appears to not have been used in the graph
unsupported:
  - signal: SIGABRT
    message: op.preamble.length <= op.nbytes. 8 vs 4
affects:
  - {torch: "==2.8.0", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.10.0,<=2.12.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.13.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
