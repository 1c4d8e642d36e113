title: ProcessGroup.Options is gone
source: https://github.com/pytorch/pytorch/pull/135653
tags: [groups, removed]
changed_in: "2.6"
api: ["*.ProcessGroup.Options"]
instead: Give timeout= to new_group or init_process_group, and a backend's own Options as pg_options.
error: {exception: AttributeError, pattern: "ProcessGroup' has no attribute 'Options'"}
affects:
  - {torch: "2.6.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.5.1", backends: [gloo], world_size: 2}
variants:
  new-group:
    role: workaround
    args: [--new-group]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
