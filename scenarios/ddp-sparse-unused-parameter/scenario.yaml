title: DDP's find_unused_parameters fails on an unused sparse embedding
source: https://github.com/pytorch/pytorch/issues/80496
tags: [ddp]
requires:
  backends: [gloo]
error:
  exception: RuntimeError
  message: Expected sparse gradient to be defined
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  touch:
    role: workaround
    instead: Use the sparse embedding in every forward pass, as by adding 0 * embedding(ids) to the output.
    args: [--touch]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
