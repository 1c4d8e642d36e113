title: On the CPU, dropout, bernoulli_, exponential_ and multinomial draw other numbers from the same seed
source: https://github.com/pytorch/pytorch/issues/154031
tags: [random]
changed_in: "2.7"
notes: The change is pull request 146174. A build without MKL, as for ARM, always drew the new way.
instead: >-
  No setting brings back the old numbers, which repeated too soon. Take a new baseline, or draw from
  torch.rand, as in mask = torch.rand(shape) < p, which is alike on both sides.
needs_group: false
requires: {backends: [gloo]}
error: {exception: AssertionError, message: the mask is not drawn by MKL, wrong_result: true}
difference:
  kind: random
  call:
    ["*dropout*", "*Dropout*", bernoulli_, exponential_, multinomial, gumbel_softmax, Categorical,
     WeightedRandomSampler, scaled_dot_product_attention, MultiheadAttention]
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.6.0", backends: [gloo], world_size: 2}
