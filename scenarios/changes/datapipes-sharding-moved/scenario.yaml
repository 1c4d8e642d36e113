title: The sharding names are gone from datapipes.iter.grouping
source: https://github.com/meta-pytorch/torch-release-notes/blob/0e6550f2abc1f2e4a9985abf827c8fc5cd63141f/2.10.0/final.md
tags: [data, removed]
changed_in: "2.10"
api: ["torch.utils.data.datapipes.iter.grouping.S[Hh]*"]
notes: The change is pull request 163438.
instead: Import them from torch.utils.data.datapipes.iter.sharding.
needs_group: false
error:
  exception: ImportError
  pattern: cannot import name '(SHARDING_PRIORITIES|ShardingFilterIterDataPipe)' from '\S*\.grouping'
affects:
  - {torch: "2.10.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.9.1", backends: [gloo], world_size: 2}
variants:
  new-home:
    role: workaround
    args: [--new-home]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
