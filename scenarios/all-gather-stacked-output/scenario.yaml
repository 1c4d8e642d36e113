title: all_gather_into_tensor on gloo rejects a stacked output
source: https://github.com/pytorch/pytorch/pull/178844
tags: [collectives]
error:
  exception: RuntimeError
  pattern: 'invalid tensor size at index 0 \(expected \(([^)]*)\), got \(1, \1\)\)'
unsupported:
  - message: no support for _allgather_base
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  flat:
    role: workaround
    instead: Give all_gather_into_tensor a flat view of the output, as in output.view(-1).
    args: [--flat]
    requires: {torch: ">=2.3"}
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
