title: On the CPU, random bfloat16 tensors get other numbers from the same seed
source: https://github.com/pytorch/pytorch/issues/166853
tags: [init, random]
changed_in: "2.12"
notes: The link is the report of the old behaviour. The change came after 2.10.0; 2.11 has not been run.
instead: >-
  The old numbers cannot be had, and their normal distribution lacked its tails. Draw in float32 and then
  cast, which is alike on both sides, or load saved weights.
needs_group: false
requires: {backends: [gloo]}
error: {exception: AssertionError, message: randn now reaches the tails, wrong_result: true}
difference:
  kind: random
  call: [rand, rand_like, randn, randn_like, normal, normal_, uniform_, "kaiming_*", "xavier_*"]
affects:
  - {torch: "2.12.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.10.0", backends: [gloo], world_size: 2}
