title: Compiling a collective on the default group fails where the name torch is not imported
source: https://github.com/pytorch/pytorch/issues/122404
tags: [compile, collectives]
requires:
  torch: ">=2.3"
error:
  exception: InternalTorchDynamoError
  pattern: ^torch\n
affects:
  - {torch: "==2.3.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  import-torch:
    role: workaround
    instead: Add `import torch` to the module that defines the compiled function.
    args: [--import-torch]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
