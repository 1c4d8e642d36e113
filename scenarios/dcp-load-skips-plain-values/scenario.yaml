title: dcp.load leaves the non-tensor values of a state dict as they were
source: https://github.com/pytorch/pytorch/issues/125528
tags: [checkpoint, wrong-result]
requires:
  torch: ">=2.3"
  nodes: 1
error:
  exception: AssertionError
  message: a plain value was not restored
  wrong_result: true
affects:
  - {torch: "==2.3.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
