title: A job with every key for numbers and checkpoints
metrics:
  loss: {rtol: 1e-4, atol: 0}
  norm: {pattern: 'gradient norm is (\S+)'}
max_slowdown: 900%
max_memory_growth: 50%
handoff:
  write: [write, "{handoff}"]
  read: [read, "{handoff}"]
  write_world_size: 1
  read_world_size: 1
require_rollback: true
unaffected:
  - {torch: "2.7.1", written_by: "2.7.1"}
