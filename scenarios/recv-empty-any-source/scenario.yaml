title: recv of an empty tensor from any source fails an internal check of gloo's
tags: [p2p]
notes: >-
  No public report was found. https://github.com/pytorch/gloo/issues/179 is about empty inputs to gloo's
  collectives.
requires:
  backends: [gloo]
  world_size: ">=2"
error:
  exception: RuntimeError
  message: offset < this->size. 0 vs 0
affects:
  - {torch: "2.1.2, 2.3.1..2.16.0", backends: [gloo], world_size: 2}
variants:
  name-sender:
    role: workaround
    instead: Name the sender, with src= in recv.
    args: [--name-sender]
    affects: []
    unaffected:
      - {torch: "2.1.2, 2.3.1..2.16.0", backends: [gloo], world_size: 2}
