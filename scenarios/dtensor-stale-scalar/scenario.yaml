title: Multiplying a pending DTensor sum by a Python number reuses the first number given
source: https://github.com/pytorch/pytorch/issues/153603
tags: [dtensor, wrong-result]
notes: >-
  The operator sweep shows the same for masked_fill, and for the gradients of square, polygamma and rms_norm.
requires:
  torch: ">=2.3"
error:
  exception: AssertionError
  message: an earlier scalar was reused
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.8.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.9.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  tensor-operand:
    role: workaround
    instead: Multiply by the number as a tensor, as in torch.tensor(2.0) * total.
    args: [--tensor]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
