title: A custom autograd Function may not change a view of a leaf in place
source: https://github.com/meta-pytorch/torch-release-notes/blob/2a52fad1a533450309d285d025b20866e5de7c4d/2.8.0/final.md
tags: [autograd]
changed_in: "2.8"
notes: The change is pull request 153094.
instead: Give the Function a clone of the view. The old way leaked memory.
needs_group: false
error:
  exception: RuntimeError
  message: a view of a leaf Variable that requires grad is being used in an in-place operation
  stack: .apply(
affects:
  - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.7.1", backends: [gloo], world_size: 2}
variants:
  clone:
    role: workaround
    args: [--clone]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
