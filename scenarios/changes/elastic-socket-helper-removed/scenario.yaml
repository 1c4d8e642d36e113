title: The elastic agent's _get_socket_with_port is gone
source: https://github.com/EleutherAI/gpt-neox/issues/1335
tags: [launch, removed]
changed_in: "2.4"
api: [torch.distributed.elastic.agent.server.api._get_socket_with_port]
instead: >-
  Call get_free_port of torch.distributed.elastic.utils.distributed, or upgrade the package that imports it,
  as DeepSpeed once did.
needs_group: false
error:
  exception: ImportError
  message: cannot import name '_get_socket_with_port' from 'torch.distributed.elastic.
affects:
  - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.3.1", backends: [gloo], world_size: 2}
variants:
  get-free-port:
    role: workaround
    args: [--get-free-port]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
