"""The names of the probes: the instruments in a rank that run only where a step asks for them."""

from collections.abc import Mapping
from enum import Enum
from typing import Any


class Probe(str, Enum):
    """Each value is the name of a module in `rankside/in_rank/probes/`."""

    STOPWATCH = "stopwatch"  # tells the time of a rank's work from that of its start-up
    TRANSCRIPT = "transcript"  # tells apart what the ranks of one launcher print. Their slot asks for it
    USES = "uses"  # records the calls of torch.distributed
    WORK = "work"  # counts optimizer steps, backward passes and collectives


Probes = Mapping[Probe, Mapping[str, Any]]  # each with its settings, which travel as JSON
