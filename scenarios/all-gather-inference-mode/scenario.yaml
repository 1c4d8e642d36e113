title: all_gather on gloo raises under inference_mode
source: https://github.com/pytorch/pytorch/issues/126032
tags: [collectives]
error:
  exception: RuntimeError
  message: Inplace update to inference tensor outside InferenceMode
affects:
  - {torch: ">=1.13.1,<=2.5.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  no-grad:
    role: control
    args: [--no-grad]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
