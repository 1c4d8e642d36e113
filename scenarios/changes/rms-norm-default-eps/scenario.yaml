title: RMSNorm's default eps for float16 and bfloat16 is that of float32
source: https://github.com/pytorch/pytorch/pull/142848
tags: [layers]
changed_in: "2.7"
instead: Give RMSNorm or rms_norm eps=torch.finfo(dtype).eps, which is 0.0078 for bfloat16.
needs_group: false
requires: {torch: ">=2.4"}
error: {exception: AssertionError, message: the default eps is smaller, wrong_result: true}
difference: {call: [rms_norm, RMSNorm], phase: forward}
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.4.1..2.6.0", backends: [gloo], world_size: 2}
variants:
  explicit-eps:
    role: workaround
    args: [--explicit-eps]
    affects: []
    unaffected:
      - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
