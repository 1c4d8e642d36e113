title: Building a DeviceMesh inside a compiled function crashes Dynamo
source: https://github.com/pytorch/pytorch/pull/177201
tags: [compile, mesh, regression]
notes: >-
  Both errors come from Dynamo looking at a mesh whose constructor has not finished. The link describes the
  first; that the second, from 2.12 on, has the same cause is inferred.
requires:
  torch: ">=2.3"
error:
  - exception: InternalTorchDynamoError
    pattern: '''DeviceMesh'' object has no attribute ''_?mesh_dim_names'''
  - exception: InternalTorchDynamoError
    message: was specified to have member '_flatten_rank_map'
affects:
  - {torch: ">=2.5.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.3.1,<=2.4.1", backends: [gloo], world_size: ">=1,<=4"}
