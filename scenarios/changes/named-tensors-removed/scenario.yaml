title: Named tensors are gone
source: https://github.com/meta-pytorch/torch-release-notes/blob/18ed79869222d818c9c576685c4e4e0239961920/2.13.0/final.md
tags: [tensors, removed]
changed_in: "2.13"
notes: The change is pull request 173895.
instead: Drop the names, and refer to dimensions by their position.
needs_group: false
error:
  exception: AttributeError
  pattern: "'(Tensor|Parameter)' object has no attribute '(names|rename_?|refine_names|align_to|align_as)'"
affects:
  - {torch: "2.13.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.12.1", backends: [gloo], world_size: 2}
variants:
  by-position:
    role: workaround
    args: [--by-position]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
