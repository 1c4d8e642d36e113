title: A program that ends right after a collective sometimes aborts at exit on gloo
source: https://github.com/pytorch/pytorch/pull/179291
tags: [collectives, crash]
notes: >-
  A race between gloo's worker thread and interpreter shutdown. It was seen in at most one run of five, on
  1.13.1, 2.1.2, 2.4.1, 2.5.1, 2.10.0 and 2.13.0, so a pass does not show a fix. Calling
  destroy_process_group straight after the collective is no cure: on 2.1.2 to 2.4.1 that sometimes hung
  instead.
fresh: true
requires:
  backends: [gloo]
  world_size: ">=2"
error:
  signal: SIGABRT
  message: terminate called without an active exception
affects:
  - {torch: ">=1.13.1,<=2.13.0", backends: [gloo], world_size: ">=2,<=4", intermittent: true}
