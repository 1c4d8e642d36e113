title: A slice of a DeviceMesh cannot be sliced again
source: https://github.com/pytorch/pytorch/issues/143194
tags: [mesh, regression]
requires:
  torch: ">=2.4"
error:
  exception: RuntimeError
  message: Cannot create a submesh from a submesh
affects:
  - {torch: ">=2.5.1,<=2.8.0", backends: [gloo], world_size: [2, 4]}
unaffected:
  - {torch: "2.4.1", backends: [gloo], world_size: [2, 4]}
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: [2, 4]}
variants:
  from-the-root:
    title: Slice the root mesh
    role: workaround
    instead: Take every slice from the root mesh.
    args: [--from-the-root]
    affects: []
    unaffected:
      - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: [2, 4]}
