title: all_gather of an empty tensor dies with SIGFPE on gloo
source: https://github.com/pytorch/pytorch/issues/85234
tags: [collectives, crash]
notes: >-
  The process prints nothing before it dies.
error:
  signal: SIGFPE
affects:
  - {torch: "==1.13.1", backends: [gloo], world_size: ">=2,<=4"}
unaffected:
  - {torch: ">=1.13.1,<=2.16.0", backends: [gloo], world_size: "1"}
  - {torch: ">=2.1.2,<=2.16.0", backends: [gloo], world_size: ">=2,<=4"}
