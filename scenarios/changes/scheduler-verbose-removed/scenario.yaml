title: Learning-rate schedulers no longer take verbose
source: https://github.com/meta-pytorch/torch-release-notes/blob/2a52fad1a533450309d285d025b20866e5de7c4d/2.7.0/final.md
tags: [scheduler, removed]
changed_in: "2.7"
api: ["torch.optim.lr_scheduler.*(verbose)"]
notes: The change is pull request 147301.
instead: Drop the verbose argument, and print scheduler.get_last_lr() where you want the rate.
needs_group: false
error:
  - exception: TypeError
    pattern: (LR|LRScheduler|OnPlateau|WarmRestarts)\.__init__\(\) got an unexpected keyword argument 'verbose'
  - {exception: TypeError, message: LRScheduler.__init__() takes from 2 to 3 positional arguments but 4}
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.6.0", backends: [gloo], world_size: 2}
variants:
  without-it:
    role: workaround
    args: [--without-it]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
