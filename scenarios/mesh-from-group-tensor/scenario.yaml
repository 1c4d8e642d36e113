title: DeviceMesh.from_group rejects a correct mesh that is given as a tensor
source: https://github.com/pytorch/pytorch/issues/137676
tags: [mesh]
requires:
  torch: ">=2.4"
error:
  exception: ValueError
  message: Invalid mesh tensor(
affects:
  - {torch: ">=2.4.1,<=2.5.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
