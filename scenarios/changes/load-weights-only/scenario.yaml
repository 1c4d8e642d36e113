title: torch.load refuses all but tensors and plain data, since weights_only=True is its default
source: https://github.com/pytorch/pytorch/pull/137602
tags: [checkpoint]
changed_in: "2.6"
api: [torch.load(weights_only)]
handled_by: torch.serialization.add_safe_globals
instead: >-
  Give torch.load weights_only=False, but only for a file that you trust, since loading it can then run any
  code. It is safer to allow the classes that the error names, with torch.serialization.add_safe_globals.
needs_group: false
error: {exception: UnpicklingError, message: Weights only load failed}
affects:
  - {torch: "2.6.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.5.1", backends: [gloo], world_size: 2}
variants:
  trusted:
    role: workaround
    args: [--trusted]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
