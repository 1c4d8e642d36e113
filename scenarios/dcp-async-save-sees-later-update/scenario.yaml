title: async_save does not copy CPU tensors, so a later update leaks into the checkpoint
source: https://github.com/pytorch/pytorch/issues/144657
tags: [checkpoint, wrong-result]
incidental: [write_data]
requires:
  torch: ">=2.3"
  nodes: 1
error:
  exception: AssertionError
  message: the checkpoint holds a later update
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.6.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  wait-first:
    role: workaround
    instead: Call result() on async_save's future before the next optimizer step.
    args: [--wait-first]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
