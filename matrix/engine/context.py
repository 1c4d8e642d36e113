"""What the cells of a run share."""

from dataclasses import dataclass, field

from matrix.cluster.nodes import Nodes
from matrix.engine.environments import NodeEnvironments
from matrix.engine.node_setup import NodeSetup
from matrix.engine.scheduler import Scheduler
from matrix.spec.scenario import Scenario
from matrix.store.folder import RunFolder


@dataclass(frozen=True)
class RunContext:
    nodes: Nodes
    scheduler: Scheduler
    environments: NodeEnvironments
    setup: NodeSetup
    folder: RunFolder
    found_to_fix_ports: set[Scenario] = field(default_factory=set)
