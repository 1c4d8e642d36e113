title: The differentiable broadcast zeroes the source's gradient in a subgroup
source: https://github.com/pytorch/pytorch/pull/190583
tags: [collectives, groups, wrong-result, regression]
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: the source of a subgroup broadcast lost its gradient
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.13.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=1.13.1,<=2.1.2", backends: [gloo], world_size: ">=2,<=4"}
  - {torch: ">=2.14.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
