"""The patches for ranks that share one GPU. They run in each Python process, before the user's code."""

from __future__ import annotations

import os
import re
import sys

# Between hosts NCCL would take InfiniBand or multi-node NVLink, which are not made for one card on both ends.
_SOCKETS_ONLY = {
    "NCCL_NET": "Socket",
    "NCCL_IB_DISABLE": "1",  # for releases that do not know NCCL_NET
    "NCCL_MNNVL_ENABLE": "0",
    "NCCL_P2P_DISABLE": "1",
    "NCCL_SHM_DISABLE": "1",
}
_LOCAL_RANK_FLAG = re.compile(r"^(--local[-_]rank)=\d+$")  # as torch.distributed.launch and deepspeed add it


def be_alone_on_a_node() -> None:
    """Give a launcher's rank what it would get on a node of its own, so that cuda:LOCAL_RANK exists."""
    env = os.environ
    if not all(name in env for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")):
        return  # no rank, or one that only LOCAL_RANK tells from the others, as under Lightning's launcher
    env.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
    env.update(GROUP_RANK=env["RANK"], GROUP_WORLD_SIZE=env["WORLD_SIZE"])
    arguments = getattr(sys, "argv", [])  # Python 3.7 has none yet
    arguments[1:] = [_LOCAL_RANK_FLAG.sub(r"\1=0", each) for each in arguments[1:]]


def be_a_host_to_nccl() -> None:
    """NCCL refuses two ranks on one card only if their hosts are the same, and NCCL_HOSTID names the host."""
    os.environ.update(_SOCKETS_ONLY)
    _name_the_host()
    os.register_at_fork(after_in_child=_name_the_host)


def _name_the_host() -> None:
    os.environ["NCCL_HOSTID"] = f"matrix-{os.urandom(8).hex()}"
