title: destroy_process_group sometimes deadlocks on gloo right after a collective
source: https://github.com/pytorch/pytorch/issues/56297
tags: [collectives, hang]
notes: >-
  The group's destructor joins gloo's threads while it holds the GIL, and a thread that has yet to free a
  tensor needs the GIL to do so. It is a race, which a busy machine loses more often, so a pass does not
  show a fix. A last barrier whose handle is kept alive holds the earlier tensors too.
timeout: 5
requires:
  backends: [gloo]
  world_size: ">=2"
error:
  hang: true
  stack: destroy_process_group
affects:
  - {torch: ">=2.1.2,<=2.7.1", backends: [gloo], world_size: ">=2,<=4", intermittent: true}
variants:
  keep-a-barrier:
    role: workaround
    instead: >-
      Before destroy_process_group, run done = dist.barrier(async_op=True) and done.wait(), and keep `done`
      alive.
    args: [--keep-a-barrier]
    affects: []
