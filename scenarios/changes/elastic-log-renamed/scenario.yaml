title: The elastic agent's log is now named logger
source: https://github.com/deepspeedai/DeepSpeed/issues/5337
tags: [launch, removed]
changed_in: "2.4"
api: [torch.distributed.elastic.agent.server.api.log]
instead: Import logger in place of log, or upgrade the package that imports it, as DeepSpeed once did.
needs_group: false
error:
  exception: ImportError
  message: cannot import name 'log' from 'torch.distributed.elastic.
affects:
  - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.3.1", backends: [gloo], world_size: 2}
variants:
  logger:
    role: workaround
    args: [--logger]
    requires: {torch: ">=2.4"}
    affects: []
    unaffected:
      - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
