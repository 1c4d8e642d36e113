title: Equal slices of two device meshes share one root mesh
source: https://github.com/pytorch/pytorch/issues/173789
tags: [mesh, wrong-result]
requires:
  torch: ">=2.5"
error:
  exception: AssertionError
  message: a submesh names another mesh as its root
  wrong_result: true
affects:
  - {torch: ">=2.5.1,<=2.9.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
