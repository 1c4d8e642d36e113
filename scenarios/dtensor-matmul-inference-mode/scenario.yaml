title: matmul of DTensors has no sharding strategy under inference_mode
source: https://github.com/pytorch/pytorch/issues/142190
tags: [dtensor]
requires:
  torch: ">=2.3"
error:
  exception: NotImplementedError
  message: aten.matmul.default does not have a sharding strategy
affects:
  - {torch: ">=2.3.1,<=2.5.1", backends: [gloo], world_size: [2, 4]}
unaffected:
  - {torch: ">=2.6.0,<=2.16.0", backends: [gloo], world_size: [2, 4]}
variants:
  no-grad:
    title: Use no_grad in place of inference_mode
    role: workaround
    instead: Use torch.no_grad() in place of torch.inference_mode().
    args: [--no-grad]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: [2, 4]}
