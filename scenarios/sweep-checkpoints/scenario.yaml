title: A checkpoint that one release writes and another reads, against the writer's values
tags: [sweep]
args: ["{kind}"]
handoff: &handoff
  write: [write, "{handoff}"]
  read: [read, "{handoff}"]
timeout: 20
requires:
  torch: ">=2.1"
  world_size: ">=2"
params:
  kind: [save-ddp, save-fsdp2, save-tp, dcp-model, dcp-ddp, dcp-fsdp2, dcp-tp, dcp-ddp-scheduler]
error:
  - {exception: CannotResume}
  - {exception: AssertionError, message: "wrong answer:", wrong_result: true}
unsupported:
  - {exception: NotImplementedError, message: this release has no}
# No claim covers DCP written by 2.14.1: whether it loads depends on the Python of the two builds.
affects:
  - {<<: &measured {backends: [gloo], world_size: 2}, params: {kind: &dtensors [save-fsdp2, save-tp]},
     written_by: "2.5.1, 2.7.1", torch: "2.10.0, 2.13.0, 2.14.1, 2.16.0"}
  - {<<: *measured, params: {kind: *dtensors}, written_by: "2.10.0", torch: "2.5.1, 2.7.1, 2.13.0, 2.14.1, 2.16.0"}
  - {<<: *measured, params: {kind: *dtensors}, written_by: "2.13.0, 2.14.1", torch: "2.5.1, 2.7.1, 2.10.0, 2.16.0"}
  - {<<: *measured, params: {kind: *dtensors}, written_by: "2.16.0", torch: "2.5.1, 2.7.1, 2.10.0"}
  - {<<: *measured, params: {kind: dcp-model}, written_by: "2.5.1, 2.7.1, 2.10.0, 2.13.0, 2.16.0", torch: "2.1.2"}
  - {<<: *measured, params: {kind: [dcp-model, dcp-ddp, dcp-fsdp2, dcp-tp, dcp-ddp-scheduler]},
     written_by: "2.16.0", torch: &before_2_16 "2.5.1, 2.7.1, 2.10.0, 2.13.0, 2.14.1"}
  - {<<: *measured, params: {kind: [dcp-ddp, dcp-fsdp2, dcp-tp, dcp-ddp-scheduler]},
     written_by: "2.5.1", torch: &after_2_5 "2.7.1, 2.10.0, 2.13.0, 2.14.1, 2.16.0"}
  - {<<: *measured, params: {kind: dcp-ddp-scheduler}, written_by: "2.7.1, 2.10.0, 2.13.0", torch: "2.5.1"}
  - {<<: *measured, params: {kind: dcp-ddp-scheduler}, written_by: "2.7.1", torch: "2.10.0, 2.13.0, 2.14.1, 2.16.0"}
refuses:
  - {<<: *measured, params: {kind: [save-fsdp2, save-tp, dcp-ddp, dcp-fsdp2, dcp-tp, dcp-ddp-scheduler]},
     torch: "2.1.2"}
unaffected:  # all the rest
  - &the_rest {<<: *measured, written_by: "2.1.2, 2.5.1, 2.7.1, 2.10.0, 2.13.0, 2.16.0",
               torch: &all "2.1.2, 2.5.1, 2.7.1, 2.10.0, 2.13.0, 2.14.1, 2.16.0"}
  - {<<: *measured, params: {kind: [save-ddp, save-fsdp2, save-tp]}, written_by: "2.14.1", torch: *all}
  - &own {<<: *measured, written_by: "2.14.1", torch: "2.14.1"}
variants:
  fewer-ranks:
    title: A checkpoint that one rank reads, against the values of the ranks that wrote it
    handoff: {<<: *handoff, read_world_size: 1}
    params:
      kind: [dcp-fsdp2-to-1, dcp-tp-to-1]
    <<: &claims_of_a_variant
      affects:
        - {<<: *measured, written_by: "2.16.0", torch: *before_2_16}
        - {<<: *measured, written_by: "2.5.1", torch: *after_2_5}
      refuses:
        - {<<: *measured, torch: "2.1.2"}
      unaffected: [*the_rest, *own]
  more-ranks:
    title: A checkpoint that one rank wrote, against the values of the ranks that read it
    handoff: {<<: *handoff, write_world_size: 1}
    params:
      kind: [dcp-fsdp2-from-1, dcp-tp-from-1]
    <<: *claims_of_a_variant
