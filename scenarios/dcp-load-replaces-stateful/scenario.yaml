title: dcp.load swaps a Stateful object for a snapshot, so the next save is stale
source: https://github.com/pytorch/pytorch/pull/138575
tags: [checkpoint, wrong-result, regression]
requires:
  torch: ">=2.3"
  nodes: 1
error:
  exception: AssertionError
  message: the second checkpoint is stale
  wrong_result: true
affects:
  - {torch: ">=2.4.1,<=2.5.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: "==2.3.1", backends: [gloo], world_size: ">=1,<=4"}
  - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
