"""What the cells of a run share."""

from dataclasses import dataclass, field

from matrix.cluster.nodes import Nodes
from matrix.core.codes import Notes
from matrix.core.observation import Observation, OwnGroup
from matrix.core.place import Place
from matrix.engine.checkpoints import Checkpoints
from matrix.engine.environments import NodeEnvironments
from matrix.engine.node_setup import NodeSetup
from matrix.engine.progress import Tracker
from matrix.engine.scheduler import Scheduler
from matrix.planning.steps import Step
from matrix.store.folder import RunFolder
from matrix.store.results import CellResult


@dataclass(frozen=True)
class RanAhead:
    """A command that was offered one world size and took another. It need not run again for that one."""

    step: Step
    seen: Observation
    where: CellResult  # with the build that it ran on
    notes: Notes


@dataclass(frozen=True)
class RunContext:
    nodes: Nodes
    scheduler: Scheduler
    environments: NodeEnvironments
    setup: NodeSetup
    folder: RunFolder
    progress: Tracker
    checkpoints: Checkpoints
    found_to_start_own_ranks: set[Place] = field(default_factory=set)  # on any torch
    found_own_groups: dict[Place, set[OwnGroup]] = field(default_factory=dict)  # by suite
    ran_ahead: dict[str, RanAhead] = field(default_factory=dict)  # by the id of the cell at that size
