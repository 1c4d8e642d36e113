title: torch.compile cannot trace reduce_scatter with a list of inputs
source: https://github.com/pytorch/pytorch/pull/190429
tags: [compile, collectives]
requires:
  torch: ">=2.3"
error:
  exception: Unsupported
  pattern: pybind11_object|ReduceScatterOptions
affects:
  - {torch: ">=2.3.1,<=2.13.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.14.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
