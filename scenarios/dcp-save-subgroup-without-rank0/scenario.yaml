title: dcp.save through a group without global rank 0 confuses group and global ranks
source: https://github.com/pytorch/pytorch/issues/141825
tags: [checkpoint]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  - exception: ValueError
    message: must NOT be specified on non-destination ranks
  - exception: ValueError
    message: Global rank 0 is not part of group
affects:
  - {torch: ">=2.3.1,<=2.7.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.8.0,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
