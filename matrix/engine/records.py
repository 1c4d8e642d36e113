"""Cells and scenarios as the run folder records them."""

from matrix.core.codes import ReasonCode
from matrix.core.redaction import storable
from matrix.core.verdicts import Verdict
from matrix.judging.judge import Outcome
from matrix.planning.cells import Cell, scenario_digest
from matrix.spec.privacy import private_among
from matrix.spec.scenario import Scenario
from matrix.store.folder import RunFolder
from matrix.store.results import Attempt, CellResult, MetricInfo, ScenarioInfo

NOT_REACHED = "the run stopped before this cell"
_MAX_CODE_BYTES = 20_000
_AS_DEFINED = {"title", "source", "tags", "role", "args", "listed_params", "share_group", "group_by"}
_AS_DEFINED |= {"steps", "metrics", "max_slowdown", "max_memory_growth", "handoff", "require_rollback"}
_AS_DEFINED |= {"instead", "changed_in", "incidental"}


def blank_result(cell: Cell, nodes: int | None = None) -> CellResult:
    """The cell before it has run: not applicable, or pending."""
    ruled_out = cell.ruled_out()
    nodes = nodes or cell.nodes or (cell.need.node_counts() or [1])[0]
    expected = None if ruled_out else cell.expected(nodes)
    return CellResult(
        id=cell.id,
        scenario=cell.scenario.name,
        params=dict(cell.params),
        torch=cell.torch.label,
        backend=cell.backend.name,
        world_size=cell.world_size,
        nodes=nodes,
        nodes_asked=cell.nodes,
        verdict=Verdict.NOT_APPLICABLE if ruled_out else Verdict.UNTESTED,
        expected=expected,
        reason=ruled_out or NOT_REACHED,
        reason_code=None if ruled_out else "not-reached",
        pending=not ruled_out,
        is_a_check=cell.scenario.definition.program.check_param in cell.params,
        checked=bool(cell.scenario.definition.error or cell.scenario.definition.program.check_param)
        or expected is not None,
        said_to_fail=not ruled_out and cell.is_said_to_fail(nodes),
        intermittent=cell.is_intermittent(nodes),
        fingerprint=cell.fingerprint,
        part_of=cell.listed_by,
    )


def not_run(result: CellResult, code: ReasonCode | None, reason: str, optional: bool = False) -> CellResult:
    """Untested for the reason of that code. Without one, our side failed."""
    keys = {"verdict": Verdict.UNTESTED if code else Verdict.INFRA_ERROR, "optional": optional}
    return result.model_copy(update={**keys, "reason": reason, "reason_code": code, "pending": False})


def with_logs(folder: RunFolder, outcome: Outcome, cell_id: str, number: int) -> Attempt:
    """Write an attempt's logs. A launcher's ranks share one beside their own, and a silent check has none."""
    shared: dict[str, str] = {}  # the name of each launcher's, by its text
    for rank, text in zip(outcome.attempt.ranks, outcome.logs, strict=True):
        if rank.rank in outcome.own_logs:
            if text not in shared:
                shared[text] = folder.write_log(cell_id, number, rank.rank, text, of="launcher")
            rank.launcher_log, text = shared[text], outcome.own_logs[rank.rank]
        if text or not outcome.check:
            rank.log = folder.write_log(cell_id, number, rank.rank, text)
    if outcome.series:
        outcome.attempt.series_file = folder.write_series(cell_id, number, outcome.series)
    if outcome.files:
        outcome.attempt.files = folder.write_files(cell_id, number, outcome.files.contents)
        outcome.attempt.files_left_out = outcome.files.left_out
    return outcome.attempt


def describe_scenario(scenario: Scenario) -> ScenarioInfo:
    definition = scenario.definition
    packages = definition.requires.packages
    program, script = definition.program, definition.program.main_file
    used = scenario.bundle.used_by(script, program.args) if script else {}
    # The catalogue is public, whatever the umask under which it was installed.
    private = set() if scenario.built_in else private_among(scenario.bundle.folder, used)
    quoted = {
        name: _if_short(data) for name, data in used.items() if name.endswith(".py") and name not in private
    }
    return ScenarioInfo(
        **definition.model_dump(include=_AS_DEFINED),
        selector=list(scenario.selector),
        program=program.key,
        script=program.target,
        env=storable(definition.env),
        packages=[package.spec for package in packages],
        pip_flags=[(package.spec, package.pip_flags) for package in packages if package.pip_flags],
        launch="self" if program.starts_own_ranks else "ranks",
        project=str(scenario.project.folder) if scenario.project else None,
        requirements=list(definition.requires.requirements),
        code=_if_short(scenario.bundle.files.get(script, b"")) if script else None,
        beside={name: quoted.get(name) for name in used},
        digest=scenario_digest(scenario),
        built_in=scenario.built_in,
        training=MetricInfo(**scenario.tolerance.model_dump()) if scenario.is_watched else None,
    )


def _if_short(code: bytes) -> str | None:
    return code.decode("utf-8-sig", errors="replace") if len(code) <= _MAX_CODE_BYTES else None
