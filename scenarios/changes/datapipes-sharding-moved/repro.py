"""Loaders that shard a datapipe among ranks imported this from its first home."""

import sys

if "--new-home" in sys.argv:
    from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES
else:
    from torch.utils.data.datapipes.iter.grouping import SHARDING_PRIORITIES

assert SHARDING_PRIORITIES.DISTRIBUTED
