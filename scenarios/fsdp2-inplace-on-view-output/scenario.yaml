title: An in-place op on a view returned by an FSDP2 module drops its pre-backward all-gather
source: https://github.com/pytorch/pytorch/issues/181832
tags: [fsdp]
requires:
  torch: ">=2.6"
error:
  exception: RuntimeError
  message: out of bounds for storage of size 0
unsupported:
  - message: '''Stream'' object has no attribute ''record_event'''
affects:
  - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
variants:
  out-of-place:
    role: workaround
    instead: Write out = out + x in place of out += x on a sharded module's output.
    args: [--out-of-place]
    requires: {torch: ">=2.7"}
    affects: []
    unaffected:
      - {torch: ">=2.7.1,<=2.16.0", backends: [gloo], world_size: ">=1,<=4"}
