"""On the stand-in: note the calls that gloo gets wrong in some releases, by their catalogue entries."""

from __future__ import annotations

import os
import sys
from types import FrameType

from .. import taps
from ..imports import after_import
from . import Context

_C10D = "torch.distributed.distributed_c10d"
_STRIDED = {  # the call, with the argument whose strides are ignored
    "all_to_all_single": ("input", "all-to-all-transposed-input"),
    "gather": ("tensor", "gather-transposed-input"),
}


def start(context: Context) -> None:
    noted: set[str] = set()

    def checked(call: taps.Call) -> None:
        frame = call.caller
        while frame is not None and _module_of(frame) != _C10D:  # another probe may tap it too
            frame = frame.f_back
        entry = None if frame is None else _entry_for(frame)
        if entry and entry not in noted:
            noted.add(entry)
            with open(os.path.join(context.folder, entry), "w") as file:
                file.write("met\n")

    after_import({_C10D: lambda c10d: taps.tap(c10d, "_check_single_tensor", checked)})


def _entry_for(frame: FrameType) -> str | None:
    call = frame.f_code.co_name
    if call in _STRIDED:
        argument, entry = _STRIDED[call]
        return None if frame.f_locals[argument].is_contiguous() else entry
    if not call.startswith("reduce_scatter") or frame.f_locals["op"] == sys.modules[_C10D].ReduceOp.SUM:
        return None
    caller: FrameType | None = frame
    while caller is not None and ".fsdp." not in _module_of(caller):
        caller = caller.f_back
    return "reduce-scatter-ignores-op" if caller is None else "fsdp2-grad-not-averaged"


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
