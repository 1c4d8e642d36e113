"""DTensor remembers how it sharded each call. A wrong memory could hide the fault of a later check."""

import contextlib
import os

import torch
import torch.distributed.tensor as dtensor

# All of these are private, so a release may lack any of them.
CACHES = (
    lambda: dtensor.DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding.cache,
    lambda: dtensor._sharding_prop.ShardingPropagator._propagate_tensor_meta,
    lambda: dtensor._sharding_prop.ShardingPropagator._propagate_tensor_meta_cached,
    lambda: dtensor._redistribute._gen_transform_infos,
)
# Planning anew doubles a check's cost, so it is done only where the catalogue knows of a wrong memory.
MISREMEMBERS = torch.__version__ < (2, 12)
_last_call = None


def forget_all_but(call):
    """A backward check repeats the call of the forward check before it, so it may keep that plan."""
    global _last_call
    is_another, _last_call = call != _last_call, call
    # A recording sees an operator only while it is planned.
    if not (MISREMEMBERS and is_another) and '"uses":' not in os.environ.get("MATRIX_PROBES", ""):
        return
    for cache in CACHES:
        with contextlib.suppress(AttributeError):
            cache().cache_clear()
    with contextlib.suppress(AttributeError):
        torch._C._clear_DTensor_sharding_propagator_cache()
