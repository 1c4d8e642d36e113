title: DDP does not average a parameter that was used only under no_sync
source: https://github.com/pytorch/pytorch/issues/69031
tags: [ddp, wrong-result]
requires:
  world_size: ">=2"
error:
  exception: AssertionError
  message: a gradient accumulated under no_sync was not averaged
  wrong_result: true
affects:
  - {torch: ">=1.13.1,<=2.3.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  always-sync:
    role: workaround
    instead: Drop no_sync(), so that every backward pass is averaged.
    args: [--always-sync]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
