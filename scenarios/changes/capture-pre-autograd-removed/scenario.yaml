title: capture_pre_autograd_graph is gone
source: https://github.com/meta-pytorch/torch-release-notes/blob/2a52fad1a533450309d285d025b20866e5de7c4d/2.7.0/final.md
tags: [export, removed]
changed_in: "2.7"
api: [torch._export.capture_pre_autograd_graph]
notes: The change is pull request 139505.
instead: Call torch.export.export(model, example).module().
needs_group: false
requires: {torch: ">=2.3"}
error: {pattern: "(cannot import name|has no attribute) 'capture_pre_autograd_graph'"}
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.3.1..2.6.0", backends: [gloo], world_size: 2}
variants:
  export:
    role: workaround
    args: [--export]
    affects: []
    unaffected:
      - {torch: "2.3.1..2.14.1", backends: [gloo], world_size: 2}
