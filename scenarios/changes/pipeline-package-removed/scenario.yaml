title: torch.distributed.pipeline is gone
source: https://github.com/pytorch/pytorch/pull/127354
tags: [pipelining, removed]
changed_in: "2.4"
api: [torch.distributed.pipeline, "torch.distributed.pipeline.*"]
instead: >-
  Port the job to PipelineStage and ScheduleGPipe of torch.distributed.pipelining, with one process for each
  stage.
needs_group: false
error: {exception: ModuleNotFoundError, message: "No module named 'torch.distributed.pipeline'"}
affects:
  - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.3.1", backends: [gloo], world_size: 2}
