title: A slice that covers a whole DTensor fails for want of a rule for alias
source: https://github.com/pytorch/pytorch/issues/170427
tags: [dtensor, regression]
requires:
  torch: ">=2.3"
error:
  exception: NotImplementedError
  message: aten.alias.default does not have a sharding strategy
affects:
  - {torch: "==2.9.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.3.1,<=2.8.0", backends: [gloo], world_size: ">=1,<=4"}
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
