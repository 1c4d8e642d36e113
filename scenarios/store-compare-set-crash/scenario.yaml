title: Store.compare_set builds its result without the GIL and crashes
source: https://github.com/pytorch/pytorch/issues/123983
tags: [store, crash]
notes: >-
  The report is of a segmentation fault. Whether an allocation without the GIL crashes depends on the Python
  version, so the scenario turns on Python's allocator checks, which abort at that call.
env: {PYTHONMALLOC: debug}
fresh: true
requires:
  world_size: "1"
error:
  signal: SIGABRT
  output: Python memory allocator called without holding the GIL
affects:
  - {torch: ">=1.13.1,<=2.3.1", backends: [gloo], world_size: "1"}
unaffected:
  - {torch: ">=2.4.1,<=2.16.0", backends: [gloo], world_size: "1"}
