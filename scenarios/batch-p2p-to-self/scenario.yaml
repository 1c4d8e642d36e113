title: batch_isend_irecv on gloo fails when a rank is its own peer
source: https://github.com/pytorch/pytorch/issues/106164
tags: [p2p, crash]
notes: >-
  Gloo has no connection from a rank to itself. The report is of a crash with no Python traceback; later
  releases raise an error from that missing connection instead.
requires:
  backends: [gloo, nccl]
  world_size: ">=2"
error:
  - signal: SIGSEGV
  - exception: RuntimeError
    message: "writev [none]: Bad file descriptor"
  - exception: RuntimeError
    pattern: 'Pair is not connected \(.* <--> \[none\]\)'
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  copy-own:
    role: workaround
    instead: Copy a rank's own piece with copy_(), and leave it out of batch_isend_irecv.
    args: [--copy-own]
    affects: []
    unaffected:
      - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
