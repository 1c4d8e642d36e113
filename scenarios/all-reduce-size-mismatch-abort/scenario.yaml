title: all_reduce with a different length on each rank aborts the process on gloo
source: https://github.com/NVIDIA/nccl/issues/1394
tags: [collectives, crash]
notes: >-
  The mismatch is the caller's mistake; the fault is that gloo aborts where it could raise. The report says
  that NCCL hangs or finishes without an error, depending on the sizes.
requires:
  backends: [gloo]
  world_size: ">=2"
error:
  signal: SIGABRT
  message: op.preamble.length <= op.nbytes
affects:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
