"""Which rank runs where, with which GPUs, arguments and variables."""

import json
import os
from dataclasses import replace
from typing import NamedTuple

from matrix.core.placeholders import fill
from matrix.planning.folders import WorkingFolder
from matrix.planning.steps import Step
from matrix.rankside.in_rank import own_gpus, patches, probes
from matrix.spec import handoff
from matrix.spec.conditions import release_of
from matrix.supervision.in_driver import ports
from matrix.supervision.in_driver.share import NodeShare, Placement
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.orders import RankOrder, Workspace, WorkspaceOrder
from matrix.supervision.remote import Remote


class _Position(NamedTuple):
    """A rank among the others, in torchrun's terms."""

    rank: int
    local_rank: int
    local_world_size: int
    group_rank: int
    group_world_size: int


def patched_for(placement: Placement, step: Step) -> Step:
    """Return the step with the patches that depend on where its ranks are."""
    names = [name for name in step.patches if name != patches.STORE_ON_LOOPBACK or len(placement) == 1]
    if any(share.ranks_share_a_gpu for share in placement):
        sharing = [patches.NODE_PER_RANK, *([patches.NCCL_HOST_PER_RANK] if step.backend == "nccl" else [])]
        names += [name for name in sharing if name not in step.skipped_patches]
    return replace(step, patches=tuple(names))


class Layout:
    def __init__(self, step: Step, folder: WorkingFolder, placement: Placement) -> None:
        self._step, self._folder, self._placement = step, folder, placement
        self._first = next(iter(placement))
        self._master_address = self._first.address if len(placement) > 1 else "127.0.0.1"
        self._is_launcher = step.program.starts_own_ranks
        self._serves_rendezvous = (
            placement[self._first].fork_server.facts.can_be_served and not self._is_launcher
        )

    def workspace_order(self, share: NodeShare) -> WorkspaceOrder:
        runtime, is_first = self._placement[share], share is self._first
        return WorkspaceOrder(
            fork_server=runtime.fork_server.path,
            files=self._folder.files,
            master_address=self._master_address if is_first else None,
            serves_rendezvous=self._serves_rendezvous,
            on_loopback=patches.STORE_ON_LOOPBACK in self._step.patches,
            holder=ports.holder_of(self._step.company),
            compile_cache=None if self._step.fresh else runtime.interpreter.compile_cache,
            project=runtime.project,
            interpreter=runtime.interpreter,
            selection=json.dumps(self._step.selection),
        )

    def rank_orders(self, workspaces: dict[NodeShare, Workspace]) -> list[tuple[Remote[Slot], RankOrder]]:
        orders: list[tuple[Remote[Slot], RankOrder]] = []
        port, world_size = workspaces[self._first].port, self._step.world_size
        for number, share in enumerate(self._placement):
            here = len(share.slots) // max(1, self._step.gpus_per_rank)
            for local_rank, slot in enumerate(share.slots[: 1 if self._is_launcher else here]):
                position = _Position(len(orders), local_rank, here, number, len(self._placement))
                gpus = share.gpus
                if self._is_launcher:
                    position = position._replace(rank=number * here)
                elif patches.NODE_PER_RANK in self._step.patches:
                    # Scripts pick cuda:LOCAL_RANK, so each rank is told that it has a node to itself.
                    position = _Position(len(orders), 0, 1, len(orders), world_size)
                elif not share.ranks_share_a_gpu:
                    # GPU number LOCAL_RANK is the rank's own, and so is every LOCAL_WORLD_SIZE-th after it.
                    gpus = gpus[local_rank::here]
                orders.append((slot, self._order(share, workspaces[share], position, gpus, port)))
        return orders

    def _order(
        self, share: NodeShare, workspace: Workspace, position: _Position, gpus: list[str], port: int
    ) -> RankOrder:
        step, folder, runtime = self._step, self._folder, self._placement[share]
        values = {
            "rank": str(position.rank),
            "local_rank": str(position.local_rank),
            "master_port": str(port),
        }
        interpreter = runtime.interpreter
        if runtime.project:
            values |= {"master_addr": self._master_address, "project": workspace.copy}
            values |= {"nodes": str(position.group_world_size), "node_rank": str(position.group_rank)}
            values["local_world_size"] = str(position.local_world_size)
            import_path = (workspace.own_packages, *interpreter.import_path)
            interpreter = replace(interpreter, import_path=import_path, commands=workspace.commands)
        values |= step.placeholders | ({handoff.FOLDER: runtime.handoff} if runtime.handoff else {})
        cwd = os.path.join(workspace.copy, folder.path)
        program = step.program.filled(values)
        program = replace(program, target=folder.script) if folder.script else program.within(cwd)
        variables = tuple((name, fill(value, values)) for name, value in step.variables)
        own_code = [workspace.copy, workspace.own_packages, cwd, os.path.dirname(folder.script or "")]
        return RankOrder(
            rank=None if self._is_launcher else position.rank,
            first_rank=position.rank,
            is_job=runtime.project is not None,
            node=share.name,
            gpus=tuple(gpus),
            on_cuda=step.device == "cuda",
            master=(self._master_address, port),
            fork_server=runtime.fork_server.path,
            interpreter=replace(interpreter, env=variables),
            workspace=workspace,
            cwd=cwd,
            argv=tuple(program.argv()),
            in_python=program.in_python,
            fresh=step.fresh,
            env=self._variables(share, workspace, position, port),
            default_env=self._default_variables(share, workspace),
            wanted_output=step.wanted_output,
            metrics=step.metrics,
            probes=step.probes,
            own_code=tuple(filter(os.path.isabs, own_code)),
        )

    def _variables(
        self, share: NodeShare, workspace: Workspace, position: _Position, port: int
    ) -> dict[str, str]:
        step = self._step
        variables: dict[str, object] = {
            "CUDA_VISIBLE_DEVICES": ",".join(share.gpus),
            "MATRIX_BACKEND": step.backend,
            "MATRIX_DEVICE": step.device,
            "MATRIX_TMPDIR": workspace.shared,
            "MATRIX_CHECKS": workspace.selection,
            patches.VARIABLE: ",".join(step.patches),
        }
        if share.node_has_gpus:
            variables[own_gpus.VARIABLE] = ",".join(share.gpus)
        if exchange := self._placement[share].exchange:
            variables[probes.EXCHANGE_VARIABLE] = exchange
        if step.stand_in_gpus:
            variables[patches.STAND_IN_DEVICES_VARIABLE] = step.stand_in_gpus * position.local_world_size
        meeting_point = {"MASTER_ADDR": self._master_address, "MASTER_PORT": port}
        if not (self._is_launcher and step.program.is_a_job):
            variables |= meeting_point | {
                "WORLD_SIZE": step.world_size,
                "LOCAL_WORLD_SIZE": position.local_world_size,
            }
        elif not step.program.check_param:  # tests that start their own ranks expect what plain pytest gives
            variables |= meeting_point | self._for_torchrun(position, port)
        if self._serves_rendezvous:
            variables |= {patches.USE_SERVED_STORE_VARIABLE: "True", patches.SERVED_PORT_VARIABLE: port}
        if not self._is_launcher:
            variables |= {
                "RANK": position.rank,
                "LOCAL_RANK": position.local_rank,
                "GROUP_RANK": position.group_rank,
                "GROUP_WORLD_SIZE": position.group_world_size,
                "ROLE_NAME": "default",
                "ROLE_RANK": position.rank,
                "ROLE_WORLD_SIZE": step.world_size,
                "TORCHELASTIC_RESTART_COUNT": 0,
                "TORCHELASTIC_MAX_RESTARTS": 0,
                "TORCHELASTIC_RUN_ID": "none",
            }
        return {name: str(value) for name, value in variables.items()}

    def _for_torchrun(self, position: _Position, port: int) -> dict[str, object]:
        """Return the variables for torchrun's defaults. Those of a rank would confuse other launchers."""
        variables: dict[str, object] = {
            "PET_MASTER_ADDR": self._master_address,
            "PET_MASTER_PORT": port,
            "PET_NPROC_PER_NODE": position.local_world_size,
        }
        if position.group_world_size > 1:
            variables |= {"PET_NNODES": position.group_world_size, "PET_NODE_RANK": position.group_rank}
            variables |= {"NNODES": position.group_world_size, "NODE_RANK": position.group_rank}
        return variables

    def _default_variables(self, share: NodeShare, workspace: Workspace) -> dict[str, str]:
        runtime, defaults = self._placement[share], {"TMPDIR": workspace.temporary}
        if len(self._placement) == 1:
            defaults["GLOO_SOCKET_IFNAME"] = "lo"
            if patches.NCCL_HOST_PER_RANK in self._step.patches:
                defaults["NCCL_SOCKET_IFNAME"] = "=lo"  # its sockets now carry the tensors
        elif runtime.interface:
            # To NCCL a bare name is a prefix, and eth1 would match eth10.
            defaults |= {
                "GLOO_SOCKET_IFNAME": runtime.interface,
                "NCCL_SOCKET_IFNAME": f"={runtime.interface}",
            }
        if self._step.gpus_per_rank and not self._is_launcher:
            release = release_of(runtime.fork_server.facts.torch_version) or ()
            prefix = "TORCH_" if release >= (2, 2) else ""
            defaults[f"{prefix}NCCL_ASYNC_ERROR_HANDLING"] = "1"  # as that release's torchrun sets it
        return defaults
