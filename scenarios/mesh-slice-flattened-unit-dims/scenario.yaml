title: Slicing a DeviceMesh by a flattened name made of size-one dimensions is rejected
source: https://github.com/pytorch/pytorch/issues/169381
tags: [mesh, regression]
requires:
  torch: ">=2.5"
error:
  exception: KeyError
  message: Mesh dim indices should be in ascending order
affects:
  - {torch: "==2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.5.1,<=2.9.1", backends: [gloo], world_size: ">=1,<=4"}
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
