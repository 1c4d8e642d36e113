title: is_completed() of an irecv on gloo never turns true without wait()
source: https://github.com/pytorch/pytorch/issues/30723
tags: [p2p, hang]
timeout: 10
requires:
  backends: [gloo, nccl]
  world_size: ">=2"
error:
  hang: true
  stack: poll_until_completed
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  wait-in-thread:
    role: workaround
    instead: Call the request's wait() in a thread of its own while you poll is_completed().
    args: [--wait-in-thread]
    timeout: 30
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
