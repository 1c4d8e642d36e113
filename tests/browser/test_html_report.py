"""The HTML report in headless Chromium, opened from a file as people open it."""

import time

import pytest
from browsing import browser as browser
from browsing import page as page
from builders import cell, qualify, run_of
from selenium.webdriver import Keys

from matrix.core.verdicts import Verdict
from matrix.reports import html_page, page_data
from matrix.store.decisions import Cost, Line, SeriesComparison
from matrix.store.results import Cause, HandoffInfo, RankResult, ScenarioInfo
from matrix.upgrade.sides import Side

HOSTILE = '</script><!--<img src=x onerror="window.ran=1">\x1b[2J'


def with_ranks(failed, folder, log="printed"):
    failed.cause.traceback = f"Traceback\n{failed.cause.message}"
    echo = Cause(rank=1, kind="hang", echo=True)
    failed.attempts[0].ranks = [
        RankResult(rank=0, node="n", outcome=failed.cause, log="0.log"),
        RankResult(rank=1, node="n", outcome=echo, stack="stuck in barrier", log="1.log"),
    ]
    for rank in (0, 1):
        (folder / f"{rank}.log").write_text(f"{log} by {rank}")
    return failed


def decided(*cells, **keys):
    run = run_of(*cells, **keys)
    return run, qualify(Side(run, "2.7.1"), Side(run, "2.10.0"))


@pytest.fixture
def upgrade(tmp_path):
    return decided(
        cell("passed", "steady"),
        cell("passed", "steady", "2.10.0"),
        cell("untested", "steady", "2.10.0", "nccl", optional=True),
        cell("reproduced", "mended", message="old trouble"),
        cell("passed", "mended", "2.10.0"),
        cell("passed", "broken"),
        with_ranks(cell("reproduced", "broken", "2.10.0"), tmp_path),
    )


def test_the_decision_is_on_top_and_what_blocks_it_comes_first(page, upgrade):
    page.show(*upgrade)
    assert "no-go" in page.one("h1").text and "gloo on CPU only" in page.one("#decision").text
    assert page.one("h1").rect["y"] < page.one("#changes").rect["y"] < page.one("#map").rect["y"]
    assert page.rows == ["broken", "mended", "steady"]
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []
    page.one("#changes [data-scenario=broken]").click()
    assert "regression (passed before, reproduced now)" in page.one("#panel").text


def test_a_click_shows_the_ranks_side_by_side_and_the_address_keeps_them(page, upgrade):
    page.show(*upgrade)
    page.one("[data-cell='broken-2.10.0-gloo-2']").click()
    page.browser.refresh()
    first, second = page.one(".rank.guilty"), page.one(".rank.echo")
    assert first.rect["y"] == second.rect["y"] and first.rect["x"] < second.rect["x"]
    assert page.texts(".guilty pre") == ["boom", "Traceback\nboom", "printed by 0"]
    assert page.texts(".echo pre") == ["stuck in barrier", "printed by 1"]
    assert "torchrun --nproc_per_node=2" in page.texts("pre.command")[1]


def test_a_backend_that_did_not_run_keeps_its_row_where_the_bug_is_said_to_show(page):
    page.show(
        run_of(
            cell("passed", "leaf"),
            cell("untested", "leaf", backend="gloo-cuda", said_to_fail=True),
            cell("untested", "leaf", backend="nccl"),
        )
    )
    shown = " ".join(page.texts("#map tbody"))
    assert "gloo-cuda" in shown and "nccl" not in shown


def test_filters(page, upgrade):
    page.show(*upgrade)
    for control, rows in {
        "#news": ["broken", "mended"],
        "#idle": ["broken", "mended", "steady", "steady"],
        "[data-verdict=untested]": ["steady"],
    }.items():
        page.one(control).click()
        assert page.rows == rows
        page.one(control).click()
    page.press("/", "OLD trouble")
    assert page.rows == ["mended"]
    page.press("x")
    assert page.one("#count").text == "No row matches."


def test_an_untested_row_that_blocks_the_decision_is_not_hidden(page):
    cells = [
        cell(verdict, torch=torch, backend=backend)
        for verdict, backend in (("passed", "gloo"), ("untested", "nccl"))
        for torch in ("2.7.1", "2.10.0")
    ]
    page.show(*decided(*cells))
    assert "incomplete" in page.one("h1").text and page.texts("#map .backend") == ["gloo", "nccl"]


def test_the_keyboard_alone_is_enough(page, upgrade):
    page.show(*upgrade)
    assert next(filter(None, (page.press(Keys.TAB) for _ in range(30)))) == "broken-2.7.1-gloo-2"
    assert page.press(Keys.RIGHT, Keys.ENTER) == "broken-2.10.0-gloo-2"
    assert page.one("#panel h2").text == "broken"
    page.press(Keys.DOWN, Keys.TAB)
    assert page.one("#panel h2").text == "mended"
    assert page.browser.switch_to.active_element.text == "Close"
    assert page.press(Keys.ESCAPE) == "mended-2.10.0-gloo-2"
    assert not page.one("#panel").is_displayed()


def test_no_verdict_rests_on_colour(page):
    page.show(run_of(*(cell(verdict, torch=f"2.{at}.0") for at, verdict in enumerate(Verdict))))
    assert len({text[0] for text in page.texts("#map .tile")}) == len(Verdict)
    assert page.one("#map .other-failure").accessible_name.endswith("other-failure, a surprise")


def test_the_one_failing_attempt_of_many_is_shown(page, tmp_path):
    attempts = cell("passed").attempts * 30 + with_ranks(cell("reproduced"), tmp_path).attempts
    page.show(run_of(cell("flaky", attempts=attempts)))
    page.one("#map .flaky").click()
    assert page.one("#map .flaky").text.endswith("flaky 1 of 31")
    assert page.one(".attempts [aria-pressed=true]").text.startswith("Attempt 31: reproduced")


def test_text_from_scripts_stays_text(page, tmp_path):
    keys = {"scenario": HOSTILE, "params": {"p": HOSTILE}, "backend": HOSTILE, "reason": HOSTILE}
    failed = with_ranks(cell("reproduced", torch="2.10.0", message=HOSTILE, **keys), tmp_path, HOSTILE)
    about = ScenarioInfo(title=HOSTILE, source="javascript:window.ran=1", tags=[HOSTILE], args=[HOSTILE])
    file = page.show(*decided(cell("passed", **keys), failed, scenarios={HOSTILE: about}, cluster=HOSTILE))
    page.one("#changes button").click()
    assert page.texts("pre.log")[0] == HOSTILE.replace("\x1b", r"\x1b") + " by 0"
    assert page.texts("img, a") == [] and page.browser.execute_script("return window.ran") is None
    assert "\x1b" not in file.read_text(encoding="utf-8")


def test_ten_thousand_cells_fold_and_stay_quick(page):
    def row(name, verdict="passed", **keys):
        return [cell(verdict, name, f"2.{minor}.0", id=f"{name}{keys}{minor}", **keys) for minor in range(10)]

    swept = [c for n in range(499) for c in row("sweep", params={"n": str(n)})]
    plain = [c for n in range(500) for c in row(f"plain{n}")]
    file = page.show(run_of(*swept, *row("sweep", "other-failure", params={"n": "odd"}), *plain))
    assert file.stat().st_size < 8_000_000
    assert page.rows[:2] == ["sweep", "plain0"] and len(page.texts("#map .tile")) <= 1_500
    page.one("#more").click()
    assert page.one("#count").text == "300 of 501 rows."
    started = time.monotonic()
    page.browser.refresh()
    page.wait_until_loaded()
    page.one("#map .tile").click()
    assert page.one("#panel h2").text == "sweep[n=odd]" and page.rows[:3] == ["sweep", "n=odd", "n=0"]
    assert time.monotonic() - started < 15  # loose, for busy machines


def test_a_run_without_cells(page):
    page.show(run_of())
    assert "incomplete" in page.one("h1").text


def test_embedded_logs_are_bounded_and_go_to_surprises_first(tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_ALL_TEXTS", 50_000)
    cells = [*(cell("passed", f"s{n}") for n in range(50)), cell("other-failure", "odd")]
    for each in cells:
        (tmp_path / each.scenario).write_text(f"{'x' * 100_000} the end of {each.scenario}")
        each.attempts[0].ranks = [RankResult(rank=0, node="n", log=each.scenario)]
    text = html_page.render(run_of(*cells), None, tmp_path)
    assert len(text) < 150_000 and "the end of odd" in text and "the end of s49" not in text


def test_a_log_outside_the_run_folder_is_not_embedded(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "outside").write_text("a private text")
    passed = cell("passed")
    passed.attempts[0].ranks = [RankResult(rank=0, node="n", log="../outside")]
    assert "a private text" not in html_page.render(run_of(passed), None, tmp_path / "run")


def test_series_are_drawn_with_their_first_difference_and_a_square_opens_its_cell(page):
    about = ScenarioInfo(title="job", handoff=HandoffInfo(write=[], read=[]))
    cells = [
        cell(
            "other-failure" if (writer, reader) == ("2.10.0", "2.7.1") else "passed",
            torch=reader,
            params={"written_by": writer},
            id=f"{writer} to {reader}",
            message=HOSTILE,
        )
        for writer in ("2.7.1", "2.10.0")
        for reader in ("2.7.1", "2.10.0")
    ]
    run, qualification = decided(*cells, scenarios={"bug": about})
    place = {"scenario": "bug", "backend": "gloo", "world_size": 2}
    old, new, flat, extreme, empty = (
        Line(steps=[1, 2, 3], values=values, are_steps=True)
        for values in ([3, 2, 1], [3, 2.5, None], [0, 0, 0], [-1e308, 1e308, 5e-324], [None] * 3)
    )
    qualification.series = [
        SeriesComparison(**place, metric=HOSTILE, summary="differs", step=2, from_=[old], to=[new]),
        *(
            SeriesComparison(**place, metric="odd", summary="", from_=[e], to=[e])
            for e in (flat, extreme, empty)
        ),
    ]
    qualification.costs = [Cost(**place, quantity="seconds", from_=1, to=2, ratio=2)]
    page.show(run, qualification)
    assert page.texts("#numbers text.first") == ["step 2"] and not page.texts("#numbers img")
    assert page.one("path.first").rect["x"] == pytest.approx(
        page.one("path.line.new").rect["x"] + page.one("path.line.new").rect["width"], abs=3
    )
    assert page.one("rect.new").rect["width"] == pytest.approx(2 * page.one("rect.old").rect["width"], abs=2)
    assert page.texts(".checkpoints .tile") == ["loads", "loads", "fails (1)", "loads"]
    page.one(".checkpoints .other-failure").click()
    assert "no-rollback" in page.one("#panel").text
