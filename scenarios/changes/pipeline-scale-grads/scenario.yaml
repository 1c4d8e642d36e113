title: Pipeline schedules divide the gradients by the number of microbatches
source: https://github.com/pytorch/pytorch/pull/144352
tags: [pipelining]
changed_in: "2.7"
api: ["torch.distributed.pipelining.*Schedule*(scale_grads)"]
notes: On 2.9, pipeline-handshake-dtype-abort ends the script before it can tell.
instead: >-
  Give the schedule scale_grads=False. Keep the new default if your loss is a mean over each microbatch, and
  you want the mean over the batch.
requires: {torch: ["2.5..2.8", ">=2.10"], world_size: "2..4"}
error: {exception: AssertionError, message: the gradients were divided, wrong_result: true}
difference: {call: "Schedule*", ratio: 1/n}
affects:
  - {torch: "2.7.1..2.8.0, 2.10.0..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.5.1..2.6.0", backends: [gloo], world_size: 2}
variants:
  unscaled:
    role: workaround
    args: [--unscaled]
    requires: {torch: ["2.7..2.8", ">=2.10"]}
    affects: []
    unaffected:
      - {torch: "2.7.1..2.8.0, 2.10.0..2.14.1", backends: [gloo], world_size: 2}
