title: The DETAIL debug level reports a false mismatch at a barrier after send and recv
source: https://github.com/pytorch/pytorch/issues/148976
tags: [p2p, collectives, regression]
notes: >-
  Point-to-point calls advance the sequence number that the debug wrapper compares, but only on the two
  ranks that take part.
requires:
  backends: [gloo, nccl]
  world_size: ">=3"
error:
  exception: RuntimeError
  pattern: 'Detected mismatch between collectives on ranks.*SequenceNumber=\d+,? ?OpType=BARRIER.*SequenceNumber=\d+,? ?OpType=BARRIER'
affects:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=3,<=4"}
unaffected:
  - {torch: ">=1.13.1,<=2.1.2", backends: [gloo], world_size: ">=3,<=4"}
