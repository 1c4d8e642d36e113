title: Overriding the functional reduce-scatter in Python breaks torch.compile
source: https://gist.github.com/garrett361/2608c8e26e4ed49cc6660cc75b275f2b
notes: >-
  Releases that pass call the override while tracing. Where they cannot trace its all-reduce, as on
  2.7.1, they break the graph and run the call eagerly.
tags: [founding, compile, collectives, regression]
timeout: 240
requires:
  torch: ">=2.3"  # the operator is absent before
  tools: [c++]
error:
  - message: "'__eq__' is not implemented for __torch__.torch.classes.c10d.ProcessGroup"
  - pattern: Tried to serialize object .*ProcessGroup
affects:
  - {torch: ">=2.12.1,<=2.16.0", backends: [gloo]}
unaffected:
  - {torch: ">=2.3.1,<=2.10.0", backends: [gloo]}
variants:
  no-override:
    role: control
    args: [--no-override]
    affects: []
