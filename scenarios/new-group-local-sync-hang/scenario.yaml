title: new_group with local synchronization hangs if its members know different groups
source: https://github.com/pytorch/pytorch/issues/173608
tags: [groups, hang, regression]
notes: >-
  The group's name is a hash that counts the groups which a rank already belongs to, so its members wait for
  each other under different names.
timeout: 10
requires:
  torch: ">=2.1"
  world_size: ">=3"
error:
  hang: true
  stack: _new_process_group_helper
affects:
  - {torch: ">=2.6.0,<=2.13.0", backends: [gloo], world_size: ">=3,<=4"}
unaffected:
  - {torch: ">=2.1.2,<=2.5.1", backends: [gloo], world_size: ">=3,<=4"}
  - {torch: ">=2.14.1,<=2.16.0", backends: [gloo], world_size: ">=3,<=4"}
variants:
  global-sync:
    role: control
    args: [--global-sync]
    timeout: 30
    affects: []
    unaffected:
      - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=3,<=4"}
