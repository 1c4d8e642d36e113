"""Whether a reader finds things in the HTML report: folds, filters, the address, small screens."""

import pytest
from browsing import browser as browser
from browsing import page as page
from builders import cell, qualify, run_of
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from matrix.store.decisions import Exposure, ReachSummary
from matrix.store.results import ScenarioInfo
from matrix.upgrade.sides import Side

OLD, NEW = "2.10.0", "2.13.0"


def pair(scenario, old, new, params=None, **keys):
    cells = []
    for torch, verdict in ((OLD, old), (NEW, new)):
        name = "-".join([scenario, *(params or {}).values(), torch])
        cells.append(each := cell(verdict, scenario, torch, id=name, params=params or {}, **keys))
        each.quiet = verdict == "reproduced" and scenario == "sweep"
        for attempt in each.attempts:
            attempt.quiet = each.quiet
    return cells


def check(call, number, old, new):
    params = {"call": call, "op": "none", "dtype": "float32", "layout": "column", "mode": f"mode{number}"}
    return pair("sweep", old, new, params, message=f"{old} then {new}")


@pytest.fixture(scope="module")
def upgrade():
    """A sweep with 24 wrong answers on both sides, and harmless changes that used to hide them."""
    cells = [c for n in range(20) for c in check("scatter", n, "reproduced", "reproduced")]
    cells += [c for n in range(4) for c in check("broadcast", n, "reproduced", "reproduced")]
    cells += [c for n in range(400) for c in check("gather", n, "passed", "passed")]
    cells += check("reduce", 0, "unsupported", "unsupported") + check("reduce", 1, "unsupported", "passed")
    cells[-3].attempts[0].cause.message = "refused in other words"
    cells += [c for n in range(6) for c in pair(f"ddp-bug{n}", "reproduced", "reproduced")]
    cells += pair("ddp-mended", "reproduced", "passed") + pair("ddp-bug0/around", "passed", "passed")
    cells += pair("prefix", "passed", "other-failure") + pair("other", "reproduced", "reproduced")
    both = cell("passed").attempts + cell("reproduced").attempts
    cells += pair("racy", "flaky", "flaky", attempts=both) + pair("lost", "passed", "infra-error")
    about = {
        "sweep": ScenarioInfo(title="A sweep", group_by="call"),
        "ddp-bug0/around": ScenarioInfo(title="Another way", role="workaround"),
    }
    run = run_of(*cells, scenarios=about)
    return run, qualify(Side(run, OLD), Side(run, NEW))


@pytest.fixture(scope="module")
def known_bugs():
    torches = ["1.5.0", "1.6.0", "2.1.2", "2.7.1", "2.13.0"]
    return run_of(
        *(
            cell("reproduced" if n % 2 else "passed", f"a-long-name-of-a-scenario-{n}", torch, "gloo", size)
            for n in range(40)
            for torch in torches
            for size in (1, 2, 4)
        )
    )


def tiles_of_the_sweep(page):
    return page.one(".fold").find_elements("xpath", "ancestor::tr//td/button")


def test_a_fold_shows_its_wrong_answers_on_both_releases(page, upgrade):
    page.show(*upgrade)
    assert [tile.text for tile in tiles_of_the_sweep(page)] == ["✕ 24 wrong answers"] * 2
    assert "24 reproduced, 1 unsupported, 401 passed" in tiles_of_the_sweep(page)[1].accessible_name


def test_an_entry_opens_a_cell_that_shows_it_whatever_the_filter(page, upgrade):
    page.show(*upgrade)
    page.search("ddp")
    page.browser.find_element("xpath", "//summary[starts-with(., 'Bugs still there')]").click()
    page.browser.find_element(
        "xpath", "//details[starts-with(summary, 'Bugs still there')]//button[. = 'sweep']"
    ).click()
    assert page.one("#panel .tile").text == "✕ reproduced" and f"torch {NEW}" in page.one("#panel dd").text
    assert page.can_be_seen("#map [aria-current]")


def test_the_bugs_of_one_release_can_be_listed_and_the_counts_follow(page, upgrade):
    page.show(*upgrade)
    page.search("ddp")
    page.one("[data-verdict=reproduced]").click()
    assert len(page.rows) == 7 and page.one("[data-verdict=reproduced] .count").text == "13"
    Select(page.one("#torch")).select_by_value(NEW)
    assert page.rows == [f"ddp-bug{n}" for n in range(6)]
    counts = [page.one(f"[data-verdict={each}] .count").text for each in ("reproduced", "passed", "flaky")]
    assert counts == ["6", "2", "0"]


@pytest.mark.parametrize("tag, rows", [("fix", 2), ("workaround", 1), ("regression", 2), ("unjudged", 1)])
def test_a_search_for_a_tag_gives_the_rows_that_show_it(page, upgrade, tag, rows):
    page.show(*upgrade)
    page.search(tag)
    assert len(page.rows) == page.texts("#map .tag").count(tag) == rows


@pytest.mark.parametrize("width", [390, 1400])
def test_rows_that_differ_only_at_the_end_are_told_apart(page, upgrade, width):
    page.resize(width, 900)
    page.show(*upgrade)
    page.search("sweep broadcast")
    page.one("[data-verdict=reproduced]").click()
    assert len(set(page.rows)) == 4
    script = """return [...document.querySelectorAll("#map tbody th")].map((name) => {
        const label = name.firstChild.getBoundingClientRect(), room = name.getBoundingClientRect();
        const fits = label.right <= room.right && label.bottom <= room.bottom;
        return fits && name.scrollWidth <= name.clientWidth
    })"""
    assert page.browser.execute_script(script) == [True] * 4


def test_the_address_keeps_the_filters_and_a_cell_deep_in_a_fold(page, upgrade):
    def view():
        pressed = page.texts("[data-verdict][aria-pressed=true] b")
        controls = [page.one(each).get_attribute("value") for each in ("#search", "#torch")]
        return pressed, controls, page.one("#map [aria-current]").get_attribute("data-cell")

    page.show(*upgrade)
    page.search("gather")
    page.one("[data-verdict=passed]").click()
    Select(page.one("#torch")).select_by_value(NEW)
    page.one(".fold").click()
    for _ in range(2):
        page.one("#more").click()
    page.one("#map tbody tr:last-child .tile").click()
    before, link = view(), page.browser.current_url
    assert before == (["400 passed"], ["gather", NEW], f"sweep-gather-none-float32-column-mode399-{OLD}")
    page.browser.refresh()
    assert view() == before and page.can_be_seen("#map [aria-current]")
    page.browser.get("about:blank")
    page.browser.get(link)
    assert view() == before and page.can_be_seen("#map [aria-current]")
    page.one("#earlier").click()
    assert page.one("#count").text == "251 of 401 rows."


def test_a_link_with_only_an_id_opens_that_cell(page, upgrade):
    link = f"{page.show(*upgrade).as_uri()}#sweep-gather-none-float32-column-mode399-{NEW}"
    page.browser.get(link)
    assert page.can_be_seen("#map [aria-current]") and "mode399" in page.one("#panel h2").text


def test_back_returns_to_the_last_cell_and_to_filters_that_apply(page, upgrade):
    page.show(*upgrade)
    page.search("ddp-bug")
    rows = page.rows
    for name in ("ddp-bug1", "ddp-bug2"):
        page.one(f"[data-cell='{name}-{NEW}']").click()
    page.browser.back()
    assert page.one("#panel h2").text == "ddp-bug1"
    page.browser.back()
    assert not page.one("#panel").is_displayed() and page.rows == rows
    page.browser.get("about:blank")
    page.browser.back()
    assert page.one("#search").get_attribute("value") == "ddp-bug" and page.rows == rows


def test_a_new_user_is_told_what_the_marks_mean(page, known_bugs):
    page.show(known_bugs)
    assert page.one("#map tbody .about").rect["width"] > 100  # each scenario's title
    assert page.one(".stamp").text == "20 known bugs, no surprises"
    assert "A red ✕ is a known bug" in page.one("#decision").text
    legend = " ".join(page.one("#verdicts").text.split())
    assert legend == "✕ 300 reproduced a known bug shows ✓ 300 passed it ran to its end"


def test_on_a_phone_names_stay_beside_their_marks(page, known_bugs):
    page.resize(390, 800)
    page.show(known_bugs)
    last = "#map tbody tr:first-child td:nth-last-child(2) .tile"
    page.browser.execute_script("focusOn(document.querySelector(arguments[0]))", last)
    assert page.browser.execute_script("return byId('scroller').scrollLeft") > 0
    assert page.can_be_seen(last) and page.can_be_seen("#map tbody th")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("size", [(390, 800), (1024, 768), (1400, 900)])
def test_the_chosen_cell_stays_in_view(page, known_bugs, size):
    page.resize(*size)
    page.show(known_bugs)
    page.one("#map tbody td:nth-last-child(2) .tile").click()
    for key in [Keys.DOWN] * 12 + [Keys.PAGE_DOWN, Keys.END, Keys.PAGE_UP, Keys.HOME] + [Keys.UP] * 8:
        page.press(key)
        assert page.can_be_seen("#map [aria-current]") and page.can_be_seen("#panel h2")


def test_the_page_to_sign_has_its_parts_in_order(page, upgrade):
    run, decided = upgrade
    at = f"other-{NEW}"
    exposure = Exposure(scenario="other", calls=["<b>call</b>"], at="train.py:40", job="job", cells=[at])
    keys = {"exposure": [exposure], "reach": ReachSummary(jobs=["job"], not_reached=["a", "b"])}
    page.show(run, decided.model_copy(update=keys | {"builds": ["Target: this build"]}))
    assert (
        "Of the 3 known faults in the target, 1 is in code that your job calls" in page.one("#decision").text
    )
    titles = [text.rpartition(" ")[0] for text in page.texts("#changes summary")]
    assert titles[:5] == ["Regressions", "Not judged", "Exposure", "Not reached", "Fixes"]
    assert "Reached by <b>call</b> at train.py:40" in page.one("#changes").text
    assert page.one("#changes").text.endswith("Target: this build.")
    page.search("exposure")
    page.one(f"[data-cell='{at}']").click()
    assert page.rows == ["other"] and "train.py:40" in page.one("#panel").text


@pytest.mark.parametrize("scheme, width", [("light", 1400), ("dark", 390)])
def test_axe_finds_nothing_serious(page, upgrade, known_bugs, scheme, width):
    colours = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", colours)
    page.resize(width, 900)
    page.show(known_bugs.model_copy(update={"cells": known_bugs.cells[:60]}))
    assert page.serious_faults() == []
    page.show(*upgrade)
    page.browser.execute_script("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    page.one("#map .flaky").click()
    assert page.serious_faults() == []
