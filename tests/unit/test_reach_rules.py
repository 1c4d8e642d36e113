"""The rule that matches a job with an entry, and the summary, on recordings made by hand."""

import pytest
from builders import cell, qualify, run_of

from matrix.core.observation import Use
from matrix.reports import markdown, terminal
from matrix.store.results import Recording, ScenarioInfo
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.reach.recorded_calls import ScenarioRow
from matrix.upgrade.sides import Side

OLD, NEW = "2.7.1", "2.10.0"


def c10d(name, *options, dtype="float32", kind="call"):
    return Use(kind, name, "torch.distributed.distributed_c10d", options, (dtype,), at="train.py:4")


def ddp(*options, name="DistributedDataParallel"):
    return Use("call", name, "torch.nn.parallel.distributed", options, at="train.py:9")


def operator(name, *options, placement="shard"):
    return Use("operator", f"aten.{name}", options=options, placements=(placement,), at="loss.py:12")


def recorded(scenario, verdict, *uses, **keys):
    found = cell(verdict, scenario, NEW, **keys)
    for attempt in found.attempts:
        attempt.recording = Recording(uses=[Use("call", "init_process_group", c10d("").module), *uses])
    return found


def swept(verdict, name, *options, dtype="float32"):
    params = {"call": name, "how": " ".join([dtype, *options])}
    return recorded("sweep", verdict, c10d(name, *options, dtype=dtype), params=params)


CATALOGUE = [
    recorded("plain-ddp", "reproduced", ddp(), c10d("all_gather")),
    recorded("static", "reproduced", ddp("static_graph=True")),
    recorded("no-sync", "reproduced", ddp(), ddp(name="DistributedDataParallel.no_sync")),
    recorded("uneven", "reproduced", c10d("all_gather"), c10d("all_reduce")),
    recorded("mse", "reproduced", operator("mse_loss"), operator("sum")),
    recorded("cov", "reproduced", operator("mm"), operator("squeeze"), operator("where", "backward")),
    recorded("partial", "reproduced", operator("sum"), operator("add", placement="partial")),
    recorded("everyday", "reproduced", c10d("all_reduce")),
    swept("passed", "broadcast"),
    swept("reproduced", "broadcast", "non-contiguous"),
    swept("reproduced", "broadcast", dtype="int8"),
    cell("infra-error", "unseen", NEW, reason="a node was lost"),
    cell("untested", "on-a-gpu", NEW, "nccl", optional=True),
]
ABOUT = {
    each.scenario: ScenarioInfo(
        title="when it bites", built_in=True, group_by="call" if each.params else None
    )
    for each in CATALOGUE
}


def reach_of(*uses):
    return Reach(run_of(scenarios=ABOUT), [recorded("job", "passed", *uses), *CATALOGUE])


@pytest.mark.parametrize(
    "uses, faults",
    [
        ([c10d("all_reduce")], []),
        ([ddp()], ["plain-ddp"]),
        ([ddp("static_graph=True")], ["plain-ddp", "static"]),
        ([ddp(), ddp(name="DistributedDataParallel.no_sync")], ["plain-ddp", "no-sync"]),
        ([c10d("all_gather", dtype="bfloat16")], ["uneven"]),
        ([c10d("all_gather", kind="inner")], []),
        ([operator("sum")], []),
        ([operator("mse_loss")], ["mse"]),
        ([operator("mm")], []),
        ([operator("mm"), operator("squeeze")], ["cov"]),
        ([operator("add")], []),
        ([operator("add", placement="partial")], ["partial"]),
        ([c10d("broadcast")], []),
        ([c10d("broadcast", dtype="int8", kind="inner")], ["int8"]),
        ([c10d("broadcast", "non-contiguous", dtype="bfloat16")], ["float32 non-contiguous"]),
    ],
)
def test_a_job_reaches_what_is_particular_to_an_entry(uses, faults):
    reach = reach_of(*uses)
    failing = (each for each in CATALOGUE if each.verdict.fails)
    linked = (each for each in failing if reach.link_to(ScenarioRow.of(each.scenario, each.params)))
    assert [each.params.get("how", each.scenario) for each in linked] == faults


def test_adding_an_unrelated_entry_changes_no_jobs_exposure():
    """Not even one that makes a job's calls common, or passes with some of another entry's."""
    jobs = [
        [operator("mse_loss")],
        [operator("mm")],
        [ddp()],
        [ddp("static_graph=True")],
        [c10d("all_gather")],
    ]
    added = [
        recorded(f"added{n}-{at}", "passed", *uses, c10d(f"rare{n}"))
        for n in range(6)
        for at, uses in enumerate(jobs)
    ]
    about = ABOUT | {each.scenario: ScenarioInfo(title="added", built_in=True) for each in added}

    def exposure(uses, catalogue):
        cells = [recorded("job", "passed", *uses), *catalogue]
        run = run_of(*cells, scenarios=about)
        return qualify(Side(run, NEW), Side(run, NEW), (), Reach(run, cells)).exposure

    before = [exposure(uses, CATALOGUE) for uses in jobs]
    assert [len(each) for each in before] == [1, 0, 1, 2, 1]
    assert [exposure(uses, [*added, *CATALOGUE]) for uses in jobs] == before


@pytest.mark.parametrize(
    "use, verdict, decision",
    [
        (operator("view"), "unsupported", "go"),
        (operator("view", "uneven"), "unsupported", "go"),
        (operator("view", "uneven", "requires-grad"), "unsupported", "no-go"),
        (operator("view"), "reproduced", "no-go"),
        (operator("view", placement="partial"), "reproduced", "go"),
    ],
)
def test_a_refused_check_needs_the_jobs_shards_and_a_wrong_one_only_its_placements(use, verdict, decision):
    params = {"op": "view", "phase": "backward", "placements": "S0", "shards": "uneven"}
    keys = {"listed_params": list(params), "group_by": "op", "marks": {"op=view": [["aten.view"]]}}
    checks = [cell("passed", "ops", OLD, params=params), cell(verdict, "ops", NEW, params=params)]
    run = run_of(*checks, scenarios={"ops": ScenarioInfo(title="ops", built_in=True, **keys)})
    reach = Reach(run, [recorded("job", "passed", use)])
    assert qualify(Side(run, OLD), Side(run, NEW), (), reach).decision == decision


@pytest.mark.parametrize(
    "verdicts, on_record, is_confirmed",
    [
        (("reproduced", "passed"), True, False),
        (("reproduced", "passed"), False, True),
        (("passed", "reproduced"), True, True),
    ],
)
def test_only_a_fix_that_is_on_record_goes_without_fresh_interpreters(verdicts, on_record, is_confirmed):
    sides = zip(verdicts, (OLD, NEW), strict=True)
    cells = [cell(each, "plain-ddp", torch, expected=each if on_record else None) for each, torch in sides]
    for each in cells:
        each.attempts[0].fresh = False
    run = run_of(*cells, scenarios=ABOUT)
    requests = assess(Side(run, OLD), Side(run, NEW), (), reach_of(ddp())).requests
    assert (Manner.FRESH in {each.manner for each in requests}) == is_confirmed


def test_an_entry_is_reached_without_what_it_calls_incidental():
    entry = recorded("static", "reproduced", ddp("static_graph=True"))
    about = {"static": ScenarioInfo(title="static", built_in=True, incidental=["static_graph"])}
    reach = Reach(run_of(scenarios=about), [recorded("job", "passed", ddp()), entry])
    assert reach.link_to(ScenarioRow.of("static", {})).at == "train.py:9"


@pytest.mark.parametrize(
    "entry, reached, decision",
    [
        ("plain-ddp", True, "no-go"),
        ("static", False, "go"),
        ("everyday", None, "no-go"),
        ("unseen", None, "no-go"),
    ],
)
def test_only_what_is_known_to_be_out_of_reach_is_excused(entry, reached, decision):
    cells = [cell("passed", "job", OLD), cell("passed", "job", NEW)]
    run = run_of(*cells, cell("passed", entry, OLD), cell("reproduced", entry, NEW), scenarios=ABOUT)
    decided = qualify(Side(run, OLD), Side(run, NEW), (), reach_of(ddp()))
    assert ([change.reached for change in decided.changes], decided.decision) == ([reached], decision)
    assert "1 catalogue scenario that cannot run here (on-a-gpu)" in decided.not_covered


@pytest.mark.parametrize("count", [1, 8, 30, 300])
def test_the_summary_fits_a_screen_and_the_rest_is_at_hand(count, tmp_path):
    ways = {"gained": ("passed", "reproduced"), "kept": ("reproduced",) * 2, "lost": ("reproduced", "passed")}
    run = run_of(
        *(
            cell(verdict, f"{name}{n}", torch, world_size=size)
            for name, verdicts in ways.items()
            for n in range(count)
            for torch, verdict in zip((OLD, NEW), verdicts, strict=True)
            for size in (2, 4)
        )
    )
    run.scenarios = {each.scenario: ScenarioInfo(title=each.scenario, built_in=True) for each in run.cells}
    decided, after = qualify(Side(run, OLD), Side(run, NEW)), Side(run, NEW)
    short, whole = terminal.render(decided, after), terminal.render(decided, after, everything=True)
    page = markdown.render(run, decided, tmp_path)
    titles = [
        "no-go",
        "Not covered",
        *(f"{each} ({count})" for each in ("Regressions", "Bugs still there", "Fixes")),
    ]
    for text in (short, page.partition("<details>")[0]):
        assert text.count("\n") < terminal.SCREEN_LINES
        assert sorted(titles, key=text.index) == titles
    assert (terminal.SHORTENED in short) == (short != whole) == (count > 1)
    assert all(f"{name}{count - 1}" in whole for name in ways)
    fits_a_comment = count < 300
    assert ("Left out" not in page) == fits_a_comment
    assert all(f"{name}{count - 1}" in page for name in (ways if fits_a_comment else ["gained"]))


def test_a_shortened_summary_still_names_each_test():
    cells = [
        cell(verdict, "suite", torch, params={"test": f"test_{word}"}, id=word + torch, message=word)
        for word in "abcdefghijklmnopqrstuvwxyz"
        for torch, verdict in ((OLD, "passed"), (NEW, "other-failure"))
    ]
    run = run_of(*cells, scenarios={"suite": ScenarioInfo(title="suite", program="pytest")})
    text = terminal.render(qualify(Side(run, OLD), Side(run, NEW)), Side(run, NEW))
    assert terminal.SHORTENED in text and "RuntimeError: c" in text and "test_z" in text
