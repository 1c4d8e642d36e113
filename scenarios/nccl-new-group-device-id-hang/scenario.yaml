title: new_group without every rank hangs when the NCCL group is bound to a device
source: https://github.com/pytorch/pytorch/issues/134314
tags: [groups, nccl, cuda, hang]
notes: >-
  Ranks outside the group split the communicator at once, while its members put that off until their first
  collective. The report is from NVIDIA's 24.06 build of a 2.4.0 prerelease. It has not been seen to fail:
  2.11.0 passes with two ranks on one card.
timeout: 60
requires:
  torch: ">=2.3"
  backends: [nccl]
  world_size: ">=2"
error:
  hang: true
  stack: new_group
affects:
  - {torch: "==2.4.0", backends: [nccl], world_size: ">=2", evidence: reported}
variants:
  no-device-id:
    role: control
    args: [--no-device-id]
    affects: null
