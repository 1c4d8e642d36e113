"""Programs that may fix their own number of ranks, whatever world size they are offered."""

import re
from functools import cache

from matrix.core import placeholders
from matrix.planning.intent import plainly_starts_ranks
from matrix.spec.options import Options
from matrix.spec.scenario import Scenario

_TAKES_OURS = {"world_size", "local_world_size"}
# In a single command, and ahead of its script, whose own flags may mean anything.
_WRITTEN = re.compile(
    r"(?:(?!\.py\b|\s-m\s+(?!torch\.)|nnodes|num.machines)[^;&|\n])*?"
    r"\s--(?:nproc.per.node|num.processes)[ =]+([1-9]\d{0,2})\s[^;&|\n]*"
)


def may_fix_its_size(scenario: Scenario, options: Options) -> bool:
    return not options.world_sizes and _is_left_open(scenario)


def size_as_written(scenario: Scenario, options: Options) -> int | None:
    """The size to try first. It only saves a start: what the program is seen to do decides."""
    found = _WRITTEN.fullmatch(scenario.definition.program.target.replace("\\\n", " ").strip())
    is_plain = found and may_fix_its_size(scenario, options) and (options.nodes or 1) == 1
    return int(found[1]) if found and is_plain else None


@cache
def _is_left_open(scenario: Scenario) -> bool:
    definition, handoff = scenario.definition, scenario.definition.handoff
    is_said = (
        definition.requires.world_size
        or definition.brings.world_sizes
        or (handoff and (handoff.write_world_size or handoff.read_world_size))
        or _TAKES_OURS.intersection(placeholders.names_in(" ".join(definition.texts)))
    )
    if is_said or scenario.built_in or definition.has_checks:
        return False
    program = definition.program
    return program.starts_own_ranks or (program.launch is None and plainly_starts_ranks(scenario))
