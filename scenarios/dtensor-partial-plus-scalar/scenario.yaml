title: A Python number added to a pending DTensor sum is counted once per rank
source: https://github.com/pytorch/pytorch/issues/163193
tags: [dtensor, wrong-result]
requires:
  torch: ">=2.3"
  world_size: ">=2"
error:
  exception: AssertionError
  message: scalar was added once per rank
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.10.0", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
variants:
  tensor-operand:
    role: workaround
    instead: Add the number as a tensor, as in total + torch.tensor(100.0).
    args: [--tensor]
    affects: []
    unaffected:
      - {torch: ">=2.3.1,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
