title: torch.compile with fullgraph=True fails if a call runs no compiled code
source: https://github.com/meta-pytorch/torch-release-notes/blob/7cb87d1dba48ccb2bc7be27bd4fff92935496ccb/2.12.0/final.md
tags: [compile]
changed_in: "2.13"
notes: The notes of 2.12, where pull request 181940 made it a warning, announce the error.
instead: >-
  Drop fullgraph=True, or call the function outside the dispatch mode that keeps it from being compiled.
needs_group: false
requires: {torch: ">=2.3"}
error: {exception: RuntimeError, message: fullgraph=True found no compiled frames}
affects:
  - {torch: "2.13.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.3.1..2.12.1", backends: [gloo], world_size: 2}
variants:
  allow-breaks:
    role: workaround
    args: [--allow-breaks]
    affects: []
    unaffected:
      - {torch: "2.3.1..2.14.1", backends: [gloo], world_size: 2}
