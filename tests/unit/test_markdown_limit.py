"""Markdown fits a pull-request comment, whatever the run."""

import re
from pathlib import Path

from builders import cell, qualify, run_of
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from matrix.reports import markdown
from matrix.reports.markdown_limit import MAX_BYTES, Fold, Line, Section, fitted
from matrix.reports.markup import escape, fenced, folded, table_head, table_row
from matrix.store.decisions import PackageChange
from matrix.store.results import ScenarioInfo
from matrix.upgrade.sides import Side

NOTE = "**Shortened to fit a pull-request comment.**"


def upgrade(regressions, fixes=0):
    pairs = {f"fixed-{n}": ("reproduced", "passed") for n in range(fixes)}
    pairs |= {f"worse-{n}": ("passed", "reproduced") for n in range(regressions)}
    cells = [
        cell(verdict, name, torch)
        for name, verdicts in pairs.items()
        for torch, verdict in zip(("2.7.1", "2.13.0"), verdicts, strict=True)
    ]
    run = run_of(*cells, scenarios={name: ScenarioInfo(title=name, built_in=True) for name in pairs})
    return run, qualify(Side(run, "2.7.1"), Side(run, "2.13.0"))


def checked(text, limit=MAX_BYTES):
    """It fits, and a parser finds each fence, fold and row closed."""
    assert len(text.encode()) <= limit
    tokens = MarkdownIt("commonmark").parse(text + "\nthe end")
    assert tokens[-2].content == "the end"
    html = "".join(token.content for token in tokens if token.type == "html_block")
    assert html.count("<details>") == html.count("</details>")
    prose = "\n".join(token.content for token in tokens if token.type == "inline")
    assert all(line.endswith(" |") or line.endswith("-|") for line in re.findall(r"^\|.*", prose, re.M))
    return text


def rendered(run, qualification=None):
    return checked(markdown.render(run, qualification, Path("nowhere")))


def test_what_fits_is_whole():
    run, qualification = upgrade(40, fixes=40)
    qualification.packages = [PackageChange(name=f"package{n}", from_="1.0", to="2.0") for n in range(400)]
    text = rendered(run, qualification)
    assert "Left out" not in text and "### worse-39" in text and "package399 1.0 to 2.0" in text


def test_blockers_stay_while_all_else_gives_way():
    run, qualification = upgrade(500, fixes=1_000)
    qualification.warnings = ["長い警告 " * 30_000, "x" * 100_000, "a short one"]
    qualification.packages = [PackageChange(name=f"package{n}", from_="1.0", to="2.0") for n in range(900)]
    text = rendered(run, qualification)
    assert text.startswith("## torch 2.7.1 to 2.13.0: no-go")
    assert all(f"- **worse-{n}**" in text for n in range(500))
    assert "Warning: 長い警告" in text and "Warning: a short one" in text and "package0 1.0 to 2.0" in text
    assert "### worse-0" in text and len(text.encode()) > 0.95 * MAX_BYTES
    note, shown = text.splitlines()[-1], text.count("- **fixed-")
    assert note.startswith(NOTE) and "`matrix report RUN --all`" in note
    assert f'{1_000 - shown:,} of 1,000 entries under "Fixes"' in note and "Regressions" not in note
    assert "the ends of long lines of scope and warnings" in note


def test_thousands_of_blockers_get_most_of_the_room_and_are_counted():
    run, qualification = upgrade(2_000)
    qualification.warnings = ["mind this"]
    text = rendered(run, qualification)
    shown = text.count("- **worse-")
    assert text.index("## Results") > 0.9 * MAX_BYTES
    assert f'{2_000 - shown:,} of 2,000 entries under "Regressions"' in text
    assert "### Regressions (2000)" in text and "Warning: mind this" in text


def test_a_script_that_is_too_long_goes_whole_and_hides_no_other():
    about = ScenarioInfo(title="It breaks", code="print('```')\n" * 10_000, beside={"helper.py": "small()"})
    text = rendered(run_of(cell("reproduced"), scenarios={"bug": about}))
    assert "print(" not in text and "small()" in text and "1 of 2 scripts" in text


def test_a_table_that_is_too_wide_goes_with_its_head():
    text = rendered(run_of(*(cell("passed", torch=f"{'build' * 100}{n}") for n in range(200))))
    assert "| scenario |" not in text and "1 of 1 rows of results" in text


texts = st.builds(str.__mul__, st.text("a é😀`|<\\\n", min_size=1, max_size=8), st.integers(1, 400))
blocks = st.one_of(
    texts.map(lambda text: Line(f"- {escape(text)}")),
    texts.map(fenced),
    texts.map(lambda text: folded("title", fenced(text))),
)
sections = st.one_of(
    st.builds(Section, st.just("blocks"), st.lists(blocks, max_size=6), decides=st.booleans()),
    st.lists(texts.map(lambda text: table_row([text])), max_size=6).map(
        lambda rows: Section("rows", rows, table_head(["head"]), "\n")
    ),
)
parts = st.lists(sections | st.builds(Fold, st.just("fold"), st.lists(sections, max_size=2)), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(parts, st.integers(1_000, 8_000))
def test_any_parts_fit_any_limit_and_a_loss_is_always_told(parts, limit):
    text, whole = checked(fitted(parts, limit), limit), fitted(parts, 10**7)
    assert text == whole if len(whole.encode()) <= limit else NOTE in text
