title: A second pipeline step divides the gradients of the first by the number of microbatches again
source: https://github.com/pytorch/torchtitan/issues/1733
tags: [pipelining, regression, wrong-result]
notes: >-
  The schedules document that scale_grads=True, the default, divides gradients by the number of
  microbatches. They do not say that this includes what earlier steps left in .grad. The report's remedy is
  to pass scale_grads=False and scale the loss. On 2.9, pipeline-handshake-dtype-abort ends the script
  before it can tell.
instead: Give the schedule scale_grads=False, and divide the loss by the number of microbatches yourself.
requires:
  torch: ["2.6..2.8", ">=2.10"]
  world_size: ">=2"
error:
  exception: AssertionError
  message: accumulated gradients were scaled again
  wrong_result: true
affects:
  - {torch: "2.7.1..2.8.0, 2.10.0..2.16.0", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.6.0", backends: [gloo], world_size: 2}
