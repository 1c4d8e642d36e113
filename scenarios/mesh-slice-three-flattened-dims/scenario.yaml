title: Slicing a DeviceMesh by a name flattened from three dimensions miscomputes its size
source: https://github.com/pytorch/pytorch/pull/138945
tags: [mesh, wrong-result]
notes: >-
  A product of sizes is used as a dimension index. Where that index exists the slice silently has too few
  ranks; where it does not, slicing raises.
requires:
  torch: ">=2.5"
error:
  - exception: AssertionError
    message: the flattened mesh has the wrong ranks
    wrong_result: true
  - exception: IndexError
    message: Dimension out of range
    stack: device_mesh.py
affects:
  - {torch: "==2.5.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.5.1,<=2.16.0", backends: [gloo], world_size: "1"}
  - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
