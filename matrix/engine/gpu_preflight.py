"""Prove that a build and a backend work on a cell's GPUs, so that a broken box is not blamed on PyTorch."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matrix.core.digests import digest
from matrix.core.errors import Untestable
from matrix.core.observation import Observation
from matrix.core.text import counted, listed
from matrix.core.verdicts import Verdict
from matrix.engine.once import Once
from matrix.judging.judge import Criteria, judge
from matrix.planning.company import Company
from matrix.planning.folders import WorkingFolder
from matrix.planning.steps import Step
from matrix.rankside import gpu_probe
from matrix.rankside.in_rank import patches
from matrix.spec.programs import Script
from matrix.store.folder import RunFolder
from matrix.store.results import Attempt
from matrix.supervision.in_driver.attempt import run_step
from matrix.supervision.in_driver.share import Placement

Facts = dict[str, str | None]  # fields of a cell's Build
_SECONDS = 60
_MAX_CAUSE = 600
_VERBOSE_NCCL = (
    ("NCCL_DEBUG", "INFO"),
    ("NCCL_DEBUG_SUBSYS", "INIT,GRAPH"),
    ("NCCL_DEBUG_FILE", "/dev/stdout"),
)
_CHANNEL = re.compile(
    r"NCCL INFO (?:Channel|Ring) .* via (P2P|SHM|NET/[A-Za-z ]*[A-Za-z]|direct shared memory)"
)
_OVER_NVLINK = re.compile(r"NCCL INFO Pattern .* type NV[LB]")
_TRANSPORTS = {
    "SHM": "shared memory",
    "direct shared memory": "shared memory",
    "NET/IB": "InfiniBand or RoCE",
    "NET/IBext": "InfiniBand or RoCE",
    "NET/Socket": "sockets",
}
_FAULTS_OF_THE_BOX = {
    r"Error while creating shared memory segment|failed to extend /dev/shm": (
        "/dev/shm is too small; in Docker, give --shm-size=8g or --ipc=host"
    ),
    r"Call to ibv_(reg_mr|create_cq|create_qp)\w* failed": (
        "InfiniBand cannot lock memory; raise `ulimit -l` where Ray starts"
    ),
}


def preflight_step(step: Step) -> Step:
    """With the column's variables, and nothing of the scenario's."""
    return replace(
        step.started_fresh().on_torch_alone(),
        program=Script("probe.py"),
        quiet_seconds=None,
        variables=(*step.column_variables, *_VERBOSE_NCCL),
        gpus_per_rank=1,
        timeout=_SECONDS,
        company=Company(step.company.scenario),
        patches=tuple(name for name in step.patches if name != patches.WAIT_FOR_OWN_RANKS),
        skipped_patches=tuple(name for name in step.skipped_patches if name != patches.NODE_PER_RANK),
        wanted_output=(),
        metrics=(),
        probes={},
        handoff=None,
    )


class GpuPreflight:
    """It runs on the slots of the first cell that needs it. If it fails, each node tries one GPU alone."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._once = folder, Once()

    async def prove(self, step: Step, placement: Placement, cards: Sequence[str]) -> Facts:
        """`cards`: each node's, in words."""
        between = await self._probe(step, placement)
        if not isinstance(between, str):
            return between
        failed = f"torch {step.torch.label} cannot use {step.backend}"
        for (share, runtime), card in zip(placement.items(), cards, strict=True):
            found = await self._probe(
                step, {replace(share, slots=share.slots[:1], gpus=share.gpus[:1]): runtime}
            )
            if isinstance(found, str):
                where = f"the {card}" if card else "the GPU, of which nvidia-smi says nothing"
                way_out = "`matrix doctor` says which builds fit the card and driver, and --cuda picks one"
                raise Untestable(f"{failed} on {where}: {found}. {way_out}", "backend")
        ranks = counted(sum(len(share.slots) for share in placement), "rank")
        nodes = listed(share.name for share in placement)
        shared = any(share.ranks_share_a_gpu for share in placement)
        how = "with the GPU to itself" if shared else "on one GPU"
        # Unlike a missing GPU, this is never a gap that the user may have meant.
        raise Untestable(f"{failed} between {ranks} on {nodes}, though it can {how}: {between}")

    async def _probe(self, step: Step, placement: Placement) -> Facts | str:
        layout = [
            (s.name, len(s.slots), len(s.gpus), runtime.interpreter) for s, runtime in placement.items()
        ]
        name = f"probe-{digest(step.backend, layout)}"
        return await self._once(name, lambda: self._run(name, step, placement))

    async def _run(self, name: str, step: Step, placement: Placement) -> Facts | str:
        step = replace(step, world_size=sum(len(share.slots) for share in placement))
        script = WorkingFolder({step.program.target: Path(gpu_probe.__file__).read_bytes()})
        seen = await run_step(step, script, placement)
        logs = [self._folder.write_log(name, 1, rank.rank, rank.log) for rank in seen.ranks]
        found = read_preflight(step.backend, seen)
        if isinstance(found, str):
            return f"{found} (see logs/{name} in the run folder)"
        return found | {"probe_log": logs[0]}


def read_preflight(backend: str, seen: Observation) -> Facts | str:
    """What the GPUs are, or why torch cannot use them. What happens at teardown is not the box's doing."""
    logs = [rank.log for rank in seen.ranks]
    if not all(gpu_probe.MARKER in log for log in logs):
        attempt = judge(Criteria(backend, "cuda", len(logs)), seen)[0].attempt
        cause = attempt.cause.summary().removeprefix("rank 0: ") if attempt.cause else str(attempt.reason)
        return "; ".join(filter(None, [cause[:_MAX_CAUSE].rstrip("."), _advice("\n".join(logs))]))
    if backend == "nccl" and not all("NCCL INFO" in log for log in logs):
        return "the collectives ran, but NCCL logged nothing, so something else carried them"
    facts: Facts = json.JSONDecoder().raw_decode(logs[0].partition(gpu_probe.MARKER)[2])[0]
    return facts | {"transport": _transport("\n".join(logs))}


def fault_of_the_box(attempt: Attempt) -> str | None:
    """Say what the box ran out of. Many cells or groups can exhaust what was enough for the preflight."""
    if attempt.verdict is not Verdict.OTHER_FAILURE or attempt.cause is None:
        return None
    return _advice(attempt.cause.message or "")


def _advice(text: str) -> str | None:
    return next((advice for pattern, advice in _FAULTS_OF_THE_BOX.items() if re.search(pattern, text)), None)


def _transport(log: str) -> str | None:
    names = _TRANSPORTS | {"P2P": "NVLink" if _OVER_NVLINK.search(log) else "PCIe"}
    return ", ".join(sorted({names.get(kind, kind) for kind in _CHANNEL.findall(log)})) or None
