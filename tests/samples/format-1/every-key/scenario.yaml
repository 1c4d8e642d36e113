title: Every key of the first scenario format
source: https://github.com/pytorch/pytorch/issues/162338
notes: Later releases must still read this file.
tags: [fsdp]
script: repro.py
args: ["{rank}", "{dtype}"]
env: {TORCH_LOGS: dynamo}
params: {dtype: [float32, bfloat16]}
launch: ranks
fresh: false
timeout: 30
requires:
  torch: ">=2.4"
  backends: [gloo]
  world_size: ">=2"
  nodes: 1
  gpus_per_rank: 1
  tools: [c++]
  packages: [toolz, {spec: fairscale==0.4.13, no_deps: true, build_isolation: false}]
error:
  - {exception: AssertionError, message: not the average, wrong_result: true, rank: 1}
  - {signal: SIGABRT, pattern: op\.nbytes}
  - {hang: true, stack: all_reduce, output: started}
unsupported:
  - message: FSDP requires CUDA
affects:
  - {torch: ">=2.7.1,<=2.8.0", backends: [gloo], world_size: 2, nodes: 1, params: {dtype: float32}}
  - {torch: "2.6", evidence: reported, intermittent: true}
refuses:
  - torch: "<2.6"
unaffected:
  - torch: ">=2.9.1,<=2.14.1"
variants:
  by-hand: {role: workaround, args: [--divide], affects: []}
