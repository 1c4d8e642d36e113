title: all_gather on gloo rejects tensors of different sizes
source: https://github.com/pytorch/pytorch/issues/156627
tags: [collectives]
requires:
  world_size: ">=2"
error:
  exception: RuntimeError
  pattern: 'allgather: invalid tensor size at index \d+ \(expected \(([^)]*)\), got \((?!1, \1\))'
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
