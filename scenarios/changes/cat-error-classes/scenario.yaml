title: torch.cat raises ValueError, IndexError or TypeError where it raised RuntimeError
source: https://github.com/meta-pytorch/torch-release-notes/blob/0c8c65de8175390737e9a57c739a02fdd8f6cd56/2.9.0/final.md
tags: [tensors]
changed_in: "2.9"
notes: The change is pull request 158249.
instead: Where you catch RuntimeError around torch.cat, catch ValueError, IndexError and TypeError too.
needs_group: false
error: {exception: ValueError, message: "torch.cat(): expected a non-empty list of Tensors"}
affects:
  - {torch: "2.9.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.8.0", backends: [gloo], world_size: 2}
variants:
  catch-both:
    role: workaround
    args: [--catch-both]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
