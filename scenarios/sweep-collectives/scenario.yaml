title: Each collective against an answer computed with no communication
tags: [sweep]
args: ["{call}", "{op}", "{dtype}", "{layout}", "{mode}", "{group}"]
share_group: true
group_by: call
timeout: 5
requires:
  torch: ">=2.1"
  world_size: ">=2"
params:
  # Each op with each dtype for which it is defined.
  - call: &reducing [all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_tensor]
    op: [SUM, PRODUCT, MIN, MAX]
    dtype: [float32, float64, float16, bfloat16, int8, uint8, int32, int64, bool]
    layout: contiguous
    mode: sync
    group: world
  - {call: *reducing, op: AVG, dtype: [float32, float64, float16, bfloat16, complex64],
     layout: contiguous, mode: sync, group: world}
  - {call: *reducing, op: [BAND, BOR, BXOR], dtype: [int8, uint8, int32, int64, bool],
     layout: contiguous, mode: sync, group: world}
  - {call: *reducing, op: SUM, dtype: complex64, layout: contiguous, mode: sync, group: world}
  - {call: *reducing, op: PREMUL_SUM, dtype: float32, layout: contiguous, mode: sync, group: world}
  # Each op in each mode and group.
  - {call: *reducing, op: [PRODUCT, MIN, MAX, AVG], dtype: float32,
     layout: contiguous, mode: [sync, async], group: [world, subgroup]}
  - {call: *reducing, op: [BAND, BOR, BXOR], dtype: int32,
     layout: contiguous, mode: [sync, async], group: [world, subgroup]}
  # Each layout in each mode and group.
  - call: *reducing
    op: SUM
    dtype: float32
    layout: &layouts [contiguous, offset, transposed, mixed, column, empty, uneven]
    mode: [sync, async]
    group: [world, subgroup]
  - call: &moving [broadcast, all_gather, all_gather_into_tensor, all_gather_coalesced, gather, scatter,
                   all_to_all_single]
    op: none
    dtype: float32
    layout: *layouts
    mode: [sync, async]
    group: [world, subgroup]
  # Each dtype with the calls that only move data.
  - call: *moving
    op: none
    dtype: &dtypes [float64, float16, bfloat16, int8, uint8, int32, int64, bool, complex64]
    layout: contiguous
    mode: sync
    group: world
  # Fewer for all_to_all: gloo gained it lately, and qualify reruns every cell that changes.
  - {call: all_to_all, op: none, dtype: float32, layout: *layouts, mode: sync, group: world}
  - {call: all_to_all, op: none, dtype: float32, layout: contiguous, mode: async, group: subgroup}
  - {call: all_to_all, op: none, dtype: *dtypes, layout: contiguous, mode: sync, group: world}
  # Calls that take no tensor.
  - {call: [broadcast_object_list, all_gather_object, gather_object, scatter_object_list], op: none,
     dtype: none, layout: [contiguous, empty, uneven], mode: sync, group: [world, subgroup]}
  - {call: barrier, op: none, dtype: none, layout: none, mode: [sync, async], group: [world, subgroup]}
  - {call: monitored_barrier, op: none, dtype: none, layout: none, mode: sync, group: [world, subgroup]}
error:
  - {exception: AssertionError, message: "wrong answer:", wrong_result: true}
unsupported:
  - {pattern: ^Cannot use ReduceOp\.\w+ with (Gloo|NCCL)}
  - {pattern: ^(Backend gloo|ProcessGroupGloo) does not support (alltoall|reduce_scatter|_reduce_scatter_base)}
  - {message: Gloo reduce_scatter_base fallback not supported with async_op=True}
  - {message: no support for _allgather_base in Gloo process group}
  - {pattern: '^ProcessGroupGloo::(allgather|alltoall): invalid tensor size at index'}
  - {exception: RuntimeError, message: Invalid scalar type}
  - {message: Tensors must be contiguous}
  - {message: monitored_barrier requires a group with a CPU-capable backend}
  # On a GPU. Those that 2.11.0 does not give were read from the sources.
  - {message: monitored_barrier is only implemented for GLOO backend}
  - {message: ProcessGroupNCCL does not support allgather_coalesced}
  - {message: Tensors must be non-overlapping and dense}
  - {message: "data type is not supported for NCCL process group: ComplexFloat"}
  - {message: Unconvertible NCCL type ComplexFloat}  # with no type named, it is an unknown NCCL error
  - {message: Unsupported tensor data type for NCCL}
  - {message: "ProcessGroupGloo::allreduce_coalesced: unsupported device type cuda"}
expectations: expectations.csv
