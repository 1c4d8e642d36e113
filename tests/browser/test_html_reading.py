"""Whether a reader of the HTML report can follow its entries, keep their place, and read it on a phone."""

import pytest
from browsing import browser as browser
from browsing import page as page
from builders import cell, qualify, run_of

from matrix.store.decisions import Cost, Exposure, Line, ReachSummary, SeriesComparison
from matrix.store.results import ScenarioInfo
from matrix.upgrade.sides import Side

OLD, NEW = "2.7.1", "2.10.0"
PLACE = {"scenario": "train", "backend": "gloo", "world_size": 2}


def pair(scenario, old, new, **keys):
    return [cell(old, scenario, OLD, **keys), cell(new, scenario, NEW, **keys)]


def decided(*cells, **keys):
    run = run_of(*cells, **keys)
    return run, qualify(Side(run, OLD), Side(run, NEW))


def exposed(qualification, **lines):
    qualification.reach = ReachSummary(jobs=["train"], not_reached=[])
    qualification.exposure = [
        Exposure(scenario=name, calls=["all_reduce"], at=at, job="train", cells=[f"{name}-{NEW}-gloo-2"])
        for name, at in lines.items()
    ]


def series(gaps, **keys):
    old, new, gap = (
        Line(steps=[1, 2, 3], values=values, are_steps=True)
        for values in ([1, 1, 1], [1 + each for each in gaps], gaps)
    )
    return SeriesComparison(**PLACE, metric="loss", summary="differs", from_=[old], to=[new], gap=gap, **keys)


@pytest.fixture
def eight_blockers():
    cells = [
        c for n in range(8) for c in pair(f"worse-{n}", "passed", "reproduced", message="long words " * 9)
    ]
    run, qualification = decided(
        *cells, *(c for n in range(40) for c in pair(f"well-{n}", "passed", "passed"))
    )
    keys = {"ratio": 0.52, "changed": True, "limit": 0.1, "interval": (0.5, 0.54), "rounds": 5}
    qualification.costs = [Cost(**PLACE, quantity="work_seconds", from_=2, to=1.04, **keys)]
    qualification.series = [series([0, -2.5e-5, 1e-5])]
    return run, qualification


def test_two_entries_of_one_cell_each_open_their_own_text(page):
    run, qualification = decided(*pair("train", "passed", "passed"))
    (model,) = decided(*pair("train", "passed", "reproduced"))[1].changes
    qualification.changes = [
        model.model_copy(update={"metric": name, "detail": f"{name} moved", "cause": None})
        for name in ("loss", "accuracy")
    ]
    page.show(run, qualification)
    for at, (own, other) in enumerate([("loss", "accuracy"), ("accuracy", "loss")], 1):
        page.one(f"#changes li:nth-child({at}) .name").click()
        page.browser.refresh()
        page.wait_until_loaded()
        text = page.one("#panel").text
        assert f"{own} moved" in text and other not in text and "blocks the upgrade" in text


def test_a_workaround_that_only_another_release_could_try_is_still_told(page):
    cells = pair("bug", "reproduced", "reproduced") + pair("bug/around", "passed", "not-applicable")
    about = ScenarioInfo(title="bug", role="workaround", instead="Pass <b>flat</b>.")
    run, qualification = decided(*cells, scenarios={"bug/around": about})
    exposed(qualification, bug="train.py:19")
    page.show(run, qualification)
    entry = page.one("#changes li:has([data-scenario=bug])")
    assert f"Pass <b>flat</b>. (bug/around, which passed on torch {OLD}, but did not run" in entry.text
    assert "no workaround" not in page.one("#changes").text
    entry.find_element("css selector", "p button").click()
    assert page.one("#panel h2").text == "bug/around"


def test_a_search_puts_the_faults_before_pages_of_rows_that_are_well(page):
    well = [cell("passed", f"broadcast-{n}") for n in range(160)]
    page.show(run_of(*well, *(cell("reproduced", f"wrong-broadcast-{n}") for n in range(4))))
    page.search("broadcast")
    assert page.rows[:4] == [f"wrong-broadcast-{n}" for n in range(4)]


def test_a_search_goes_by_whole_lines_and_by_the_starts_of_words(page):
    cells = [c for name in ("near", "far", "stuck") for c in pair(name, "reproduced", "reproduced")]
    for each in cells[-2:]:
        each.cause.kind, each.cause.exception = "hang", None
    cells += pair("other", "reproduced", "reproduced", message="the shape changed")
    run, qualification = decided(*cells)
    exposed(qualification, near="train.py:19", far="train.py:190")
    page.show(run, qualification)
    for text, rows in {
        "train.py:19": {"near"},
        "hang": {"stuck"},
        "error": {"near", "far", "other"},
        "(": set(),
    }.items():
        page.search(text)
        assert set(page.rows) == rows


@pytest.mark.parametrize("size", [(390, 800), (1400, 600)])
def test_back_and_close_return_to_where_the_reader_was(page, eight_blockers, size):
    def top():
        return page.browser.execute_script("return scrollY")

    page.resize(*size)
    page.show(*eight_blockers)
    entry = page.one("#changes [data-scenario=worse-7]")
    page.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", entry)
    before = top()
    entry.click()
    assert top() > before > 0
    page.browser.back()
    page.wait_for(lambda: not page.one("#panel").is_displayed())
    assert top() == before and page.browser.switch_to.active_element == entry
    entry.click()
    page.one("#close").click()
    assert page.can_be_seen("#changes [data-scenario=worse-7]")


def test_on_a_phone_nothing_is_hidden_or_cut(page, eight_blockers):
    page.resize(390, 800)
    page.show(*eight_blockers)
    clipped = """return [...document.querySelectorAll("html, #changes *:not(svg, svg *), #scroller")]
        .filter((node) => getComputedStyle(node).overflow !== "visible" || node.matches("html"))
        .filter((node) => node.scrollWidth > node.clientWidth
            || (node.scrollHeight > node.clientHeight && !node.matches("html, #scroller")))
        .map((node) => node.outerHTML.slice(0, 60))"""
    assert page.browser.execute_script(clipped) == []
    assert len(page.texts("#changes li .next")) == 8 and page.one(".costs b").text == "0.52×"
    for label in page.browser.find_elements("css selector", "#numbers text, .costs b"):
        assert label.rect["height"] >= 11 and 8 < label.rect["x"] < 382 - label.rect["width"]


def test_on_a_phone_a_wide_table_begins_with_its_newest_release(page):
    verdicts = {f"2.{minor}.0": "not-applicable" for minor in range(9)} | {NEW: "reproduced"}
    page.resize(390, 800)
    page.show(run_of(*(cell(verdict, torch=torch) for torch, verdict in verdicts.items())))
    assert page.can_be_seen("#map .reproduced") and page.one("#sideways").is_displayed()


@pytest.mark.parametrize("gaps", [[0, -9e-7, 3e-7], [-0.3, -0.31, -0.3], [0, 0, -1e-12]])
@pytest.mark.parametrize("going_back", [False, True])
def test_a_plot_of_differences_has_a_scale_and_the_sign_of_its_caption(page, gaps, going_back):
    run, qualification = decided(*pair("train", "passed", "passed"))
    qualification.series = [series(gaps, going_back=going_back)]
    page.show(run, qualification)
    ticks = [float(text) for text in page.texts("svg:has(.gap) .scale")]
    widest = -min(gaps) if going_back else min(gaps)
    assert 0 in ticks and len(ticks) > 1 and min(ticks) <= widest * (1 - 1e-9) <= max(ticks)
    first, second = (OLD, NEW) if going_back else (NEW, OLD)
    caption = page.texts("p.plot")[1]
    assert caption.startswith(f"torch {first} minus torch {second}") and caption.endswith(f"{widest:+.2g}")
