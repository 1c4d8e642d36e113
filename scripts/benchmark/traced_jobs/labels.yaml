# The cause of each job's difference between two releases (CPU builds, gloo, two ranks). It is model-labelled.
# Each job's final weights differ between the two, and are identical once the labelled call is replaced.
# Any name in `call` is right. `other_lines` are as right as `line`, where an object is made apart from its use.
bottleneck.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [Linear, linear, addmm]
  line: 22
  kind: rounding
  phase: forward
classifier.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [cross_entropy, log_softmax]
  line: 30
  kind: rounding
  phase: backward
continued.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [ExponentialLR]
  line: 29
  kind: behaviour
  phase: optimizer
decay_rates.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [exponential_]
  line: 16
  kind: random
  phase: init
denoiser.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [bernoulli_]
  line: 30
  kind: random
  phase: data
factored.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [Adafactor]
  line: 32
  other_lines: [28]
  kind: rounding
  phase: optimizer
fine_tuning.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [PolynomialLR]
  line: 29
  kind: behaviour
  phase: optimizer
forecaster.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [RNN, rnn_tanh]
  line: 19
  kind: rounding
  phase: forward
hashed_ids.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [randint]
  line: 32
  kind: random
  phase: data
imbalanced.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [WeightedRandomSampler, DataLoader, multinomial]
  line: 29
  other_lines: [30, 33]
  kind: random
  phase: data
late_augmentation.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [dropout1d, feature_dropout, bernoulli_]
  line: 32
  kind: random
  phase: data
low_rank.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [svdvals, linalg_svdvals]
  line: 34
  kind: rounding
  phase: forward
no_warm_up.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [SequentialLR]
  line: 38
  kind: behaviour
  phase: optimizer
noisy_inputs.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [randn_like]
  line: 35
  kind: random
  phase: data
orthogonal.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [orthogonal_, qr, linalg_qr]
  line: 18
  kind: rounding
  phase: init
policy.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [Categorical, multinomial, sample]
  line: 32
  kind: random
  phase: forward
pooling.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [softmax]
  line: 19
  kind: rounding
  phase: backward
quantised.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [hardswish, Hardswish]
  line: 20
  kind: behaviour
  phase: backward
ranker.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [matmul, mv, __matmul__]
  line: 20
  kind: rounding
  phase: forward
regressor.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [Dropout, dropout, bernoulli_]
  line: 20
  kind: random
  phase: forward
router.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [gumbel_softmax, exponential_]
  line: 18
  kind: random
  phase: forward
self_normalising.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [selu, SELU]
  line: 17
  kind: rounding
  phase: forward
sharded_half.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [xavier_uniform_, uniform_]
  line: 19
  kind: random
  phase: init
small_embeddings.py:
  from: "2.5.1"
  to: "2.7.1"
  call: [RMSNorm, rms_norm]
  line: 20
  kind: behaviour
  phase: forward
tabular.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [elu, ELU]
  line: 19
  kind: rounding
  phase: forward
two_stages.py:
  from: "2.10.0"
  to: "2.13.0"
  call: [rand]
  line: 17
  kind: random
  phase: init
two_towers.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [Bilinear, bilinear]
  line: 19
  kind: rounding
  phase: backward
volumes.py:
  from: "2.7.1"
  to: "2.9.1"
  call: [Conv3d, conv3d, convolution]
  line: 18
  kind: rounding
  phase: backward
