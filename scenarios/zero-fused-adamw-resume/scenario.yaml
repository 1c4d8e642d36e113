title: ZeroRedundancyOptimizer with fused AdamW cannot step after loading its state
source: https://github.com/pytorch/pytorch/issues/124133
tags: [optimizer, nccl, cuda]
notes: >-
  Loading moves each step counter to the CPU, where the fused kernel cannot read it.
requires:
  torch: ">=2.0"
  backends: [nccl]
error:
  exception: RuntimeError
  pattern: Expected all tensors to be on the same device.*(state_steps|fused_adamw)
affects:
  - {torch: "==2.2.1", backends: [nccl], evidence: reported}
  - {torch: "==2.11.0", backends: [nccl], world_size: 1}
variants:
  not-fused:
    role: control
    args: [--not-fused]
    affects: null
