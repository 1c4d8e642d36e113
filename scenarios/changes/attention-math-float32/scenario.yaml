title: The math backend of scaled_dot_product_attention computes half-precision inputs in float32
source: https://github.com/pytorch/pytorch/pull/128922
tags: [layers]
changed_in: "2.5"
notes: It has no `difference`, since attention's other backends round otherwise in other releases too.
instead: >-
  Call torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True), which holds for the CPU too. On 2.14.1
  even that does not give exactly the old numbers.
needs_group: false
error: {exception: AssertionError, message: attention was computed in float32, wrong_result: true}
affects:
  - {torch: "2.5.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.4.1", backends: [gloo], world_size: 2}
variants:
  reduced-precision:
    role: workaround
    args: [--reduced-precision]
    requires: {torch: "2.5..2.13"}
    affects: []
    unaffected:
      - {torch: "2.5.1..2.13.0", backends: [gloo], world_size: 2}
