title: Passing device_id to init_process_group makes NCCL collectives hang at random
source: https://github.com/pytorch/pytorch/issues/153960
tags: [collectives, nccl, cuda, hang, regression]
notes: >-
  The report uses eight GPUs and needs a few launches to hang. The blocking-communicator workaround is from
  https://github.com/flagos-ai/Megatron-LM-FL/issues/138. It has not been seen to fail: 2.11.0 passes with two
  ranks on one card.
timeout: 60
requires:
  torch: ">=2.3"
  backends: [nccl]
  world_size: ">=2"
error:
  hang: true
  stack: broadcast_many
affects:
  - {torch: "==2.7.0", backends: [nccl], world_size: ">=2", evidence: reported, intermittent: true}
unaffected:
  - {torch: "==2.6.0", backends: [nccl], world_size: ">=2", evidence: reported}
variants:
  no-device-id:
    role: workaround
    instead: Leave device_id out of init_process_group.
    args: [--no-device-id]
    affects: null
  blocking-communicator:
    role: workaround
    instead: Set TORCH_NCCL_USE_COMM_NONBLOCKING=0.
    env: {TORCH_NCCL_USE_COMM_NONBLOCKING: "0"}
    affects: null
