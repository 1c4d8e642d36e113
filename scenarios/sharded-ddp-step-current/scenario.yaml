title: A training step with fairscale 0.4.13's ShardedDataParallel
source: https://github.com/facebookresearch/fairscale/blob/175fdeb03e51108bf67d386c6709a4446aa8a3a2/tests/nn/data_parallel/test_sharded_ddp.py
notes: The checks of sharded-ddp-step, on fairscale's last release.
tags: [founding, ddp, optimizer, fairscale]
incidental: [async_op]
requires:
  torch: ">=1.8"
  world_size: "<=2"  # the model has two parameters to shard
  nodes: 1
  packages: [{spec: fairscale==0.4.13, no_deps: true, build_isolation: false}]
error:
  exception: AssertionError
  message: sharded step is wrong
  wrong_result: true
unaffected:
  - {torch: ">=2.1.2,<=2.16.0", backends: [gloo]}
