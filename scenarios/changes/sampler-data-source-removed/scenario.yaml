title: Sampler no longer takes data_source
source: https://github.com/meta-pytorch/torch-release-notes/blob/0e6550f2abc1f2e4a9985abf827c8fc5cd63141f/2.10.0/final.md
tags: [data, removed]
changed_in: "2.10"
api: [torch.utils.data.sampler.Sampler, torch.utils.data.Sampler]
notes: The change is pull request 163134.
instead: In your sampler, call super().__init__() with no argument.
needs_group: false
error: {exception: TypeError, message: object.__init__() takes exactly one argument, stack: __init__(data_source}
affects:
  - {torch: "2.10.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.9.1", backends: [gloo], world_size: 2}
variants:
  no-argument:
    role: workaround
    args: [--no-argument]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
