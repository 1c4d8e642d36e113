title: PREMUL_SUM over bfloat16 returns zeros on NCCL
source: https://github.com/pytorch/pytorch/issues/190745
tags: [collectives, nccl, cuda, wrong-result]
notes: >-
  Reported in July 2026. NCCL reads two bytes of a four-byte factor, which are zero for every power of two.
  FSDP2 reduces this way when it is given a gradient divide factor. Other releases are not recorded.
requires:
  torch: ">=1.13"
  backends: [nccl]
  world_size: ">=2"
error:
  exception: AssertionError
  message: PREMUL_SUM lost its factor
  wrong_result: true
unsupported:
  - message: PreMulSum Data type must be half, float, or double
affects:
  - {torch: "==2.11.0", world_size: 2}
variants:
  float32:
    role: control
    args: [--float32]
    affects: null
