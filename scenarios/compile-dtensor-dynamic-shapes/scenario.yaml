title: Compiling a DTensor op with dynamic shapes fails when its inputs require grad
source: https://github.com/pytorch/pytorch/issues/159709
tags: [compile, dtensor]
incidental: [add]
requires:
  torch: ">=2.6"
error:
  message: is not tracked with proxy
affects:
  - {torch: ">=2.6.0,<=2.9.1", backends: [gloo], world_size: ">=1,<=4"}
unaffected:
  - {torch: ">=2.10.0,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
