title: FSDP2's divide factor fails on NCCL when gradients are reduced in bfloat16
source: https://github.com/pytorch/pytorch/issues/155223
notes: >-
  A later report (https://github.com/pytorch/pytorch/issues/190745) says that once bfloat16 was let
  through, the gradients came back zero, so the script checks their size as well. They are zero on 2.11.0.
tags: [founding, fsdp, nccl]
args: [--bfloat16]
requires:
  torch: ">=2.6"
  backends: [nccl]
  world_size: ">=2"
error:
  - exception: TypeError
    message: PreMulSum Data type must be half, float, or double
  - exception: AssertionError
    message: the divide factor was not applied
    wrong_result: true
affects:
  - {torch: "2.7.1", evidence: reported}
  - {torch: "2.11.0", world_size: 2}
variants:
  default-policy:
    role: control
    args: []
    affects: null
    unaffected:
      - {torch: "2.7.1", evidence: reported}
