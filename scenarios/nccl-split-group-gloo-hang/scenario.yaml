title: A gloo group hangs at creation after split_group left a rank out
source: https://github.com/pytorch/pytorch/issues/145376
tags: [groups, nccl, cuda, hang]
notes: >-
  The report also saw it on a 2.7.0 nightly of January 2025. By the source, up to 2.8.0 a rank that is left
  out does not count the split group, and so gives the next group another name than its peers do. The report's
  default group is cpu:gloo,cuda:nccl, which 2.8.0 cannot split at all; this one is plain NCCL. It has not
  been seen to fail: 2.11.0 passes with two ranks on one card.
timeout: 60
requires:
  torch: ">=2.5"
  backends: [nccl]
  world_size: ">=2"
error:
  hang: true
  stack: new_group
affects:
  - {torch: "==2.5.1", backends: [nccl], world_size: ">=2", evidence: reported}
variants:
  split-all:
    role: control
    args: [--split-all]
    affects: null
