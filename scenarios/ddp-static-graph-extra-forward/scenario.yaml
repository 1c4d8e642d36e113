title: Static-graph DDP fails if a forward pass comes before the first training step
source: https://github.com/pytorch/pytorch/issues/58111
tags: [ddp]
error:
  exception: RuntimeError
  message: Your training graph has changed in this iteration
affects:
  - {torch: "==1.13.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
