title: set_model_state_dict with a full state dict does not report missing keys
source: https://github.com/pytorch/pytorch/pull/153351
tags: [checkpoint, wrong-result, regression]
requires:
  torch: ">=2.3"
error:
  exception: AssertionError
  message: the missing key was not reported
  wrong_result: true
affects:
  - {torch: ">=2.5.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.3.1,<=2.4.1", backends: [gloo], world_size: ">=1,<=4"}
