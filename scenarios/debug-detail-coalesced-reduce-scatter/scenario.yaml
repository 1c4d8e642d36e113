title: The DETAIL debug level breaks coalesced reduce-scatter
source: https://github.com/pytorch/pytorch/pull/168961
tags: [collectives]
notes: >-
  The report meets this call through DTensor. Before 2.3 gloo lacks it at every debug level.
requires:
  torch: ">=2.3"
error:
  exception: RuntimeError
  message: does not support reduce_scatter_tensor_coalesced
affects:
  - {torch: ">=2.3.1,<=2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  no-debug:
    role: control
    args: [--no-debug]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
