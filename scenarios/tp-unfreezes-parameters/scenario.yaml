title: parallelize_module makes frozen parameters trainable
source: https://github.com/pytorch/pytorch/pull/171709
tags: [tensor-parallel, wrong-result]
requires:
  torch: ">=2.3"
error:
  exception: AssertionError
  message: a frozen weight became trainable
  wrong_result: true
affects:
  - {torch: ">=2.3.1,<=2.10.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
