title: Each point-to-point call against an answer computed with no communication
tags: [sweep]
args: ["{call}", "{dtype}", "{layout}", "{mode}", "{group}"]
share_group: true
group_by: call
timeout: 5
requires:
  torch: ">=2.1"
  world_size: ">=2"
params:
  # Each layout, then each dtype. In async mode the calls are isend and irecv.
  - call: &calls [send_recv, any_source, tagged]
    dtype: float32
    layout: &layouts [contiguous, offset, transposed, column, empty, uneven]
    mode: [sync, async]
    group: [world, subgroup]
  - call: *calls
    dtype: &dtypes [float64, float16, bfloat16, int8, uint8, int32, int64, bool, complex64]
    layout: contiguous
    mode: [sync, async]
    group: world
  - {call: batch_isend_irecv, dtype: float32, layout: *layouts, mode: async, group: [world, subgroup]}
  - {call: batch_isend_irecv, dtype: *dtypes, layout: contiguous, mode: async, group: [world, subgroup]}
  - {call: send_object_list, dtype: none, layout: [contiguous, empty, uneven], mode: sync,
     group: [world, subgroup]}
error:
  - {exception: AssertionError, message: "wrong answer:", wrong_result: true}
  # An internal check of gloo's, not a refusal: the same empty message arrives if its sender is named.
  - {exception: RuntimeError, message: offset < this->size. 0 vs 0}
unsupported:
  - {message: tensor has to be contiguous}
  - {message: Tensors must be contiguous}
  - {exception: AttributeError, message: has no attribute 'send_object_list'}
  # On NCCL. Those that 2.11.0 does not give were read from the sources.
  - {pattern: ^(ProcessGroupNCCL|Backend nccl\S*) does not support recvAnysource}
  - {message: Tensors for P2P must be non-overlapping and dense}
  - {message: Unconvertible NCCL type ComplexFloat}  # with no type named, it is an unknown NCCL error
expectations: expectations.csv
