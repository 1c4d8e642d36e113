title: torch.export.export_for_training is gone
source: https://github.com/meta-pytorch/torch-release-notes/blob/0f89f5d3ef2bb4ed21b42741c4dd5baa02b2d02f/2.11.0/final.md
tags: [export, removed]
changed_in: "2.11"
api: [torch.export.export_for_training]
notes: The change is pull request 171714.
instead: Call torch.export.export, which gives the same graph.
needs_group: false
requires: {torch: ">=2.5"}
error: {pattern: "(cannot import name|has no attribute) 'export_for_training'"}
affects:
  - {torch: "2.12.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.5.1..2.10.0", backends: [gloo], world_size: 2}
variants:
  export:
    role: workaround
    args: [--export]
    affects: []
    unaffected:
      - {torch: "2.5.1..2.14.1", backends: [gloo], world_size: 2}
