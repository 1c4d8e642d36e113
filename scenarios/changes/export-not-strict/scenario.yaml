title: torch.export.export runs the Python code itself, since strict=False is its default
source: https://github.com/meta-pytorch/torch-release-notes/blob/2a52fad1a533450309d285d025b20866e5de7c4d/2.8.0/final.md
tags: [export]
changed_in: "2.8"
api: [torch.export.export(strict)]
notes: The change is pull request 148790.
instead: Give torch.export.export strict=True.
needs_group: false
requires: {torch: ">=2.3"}
error: {exception: AssertionError, message: the model was not traced by Dynamo, wrong_result: true}
affects:
  - {torch: "2.8.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.3.1..2.7.1", backends: [gloo], world_size: 2}
variants:
  strict:
    role: workaround
    args: [--strict]
    affects: []
    unaffected:
      - {torch: "2.3.1..2.14.1", backends: [gloo], world_size: 2}
