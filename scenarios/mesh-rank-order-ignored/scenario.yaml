title: A DeviceMesh whose ranks are not ascending gathers its shards in the wrong order
source: https://github.com/pytorch/pytorch/pull/193224
tags: [mesh, dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: shards were gathered out of mesh order
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
