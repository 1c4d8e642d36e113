title: An optimizer saved while one parameter never had a gradient cannot be resumed
source: https://github.com/NVIDIA-NeMo/Automodel/pull/2071
tags: [checkpoint]
requires:
  torch: ">=2.3"
  nodes: 1
error:
  exception: CheckpointException
  pattern: (Missing key in checkpoint state_dict|KeyError):\s'?[\w.]*\bstate\.[\w.]+\.(step|exp_avg|exp_avg_sq|momentum_buffer)\b
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  allow-partial-load:
    role: workaround
    instead: >-
      Give dcp.load planner=DefaultLoadPlanner(allow_partial_load=True). That also hides any other missing
      key.
    args: [--partial]
    requires: {torch: ">=2.4"}
    affects: []
    unaffected:
      - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
