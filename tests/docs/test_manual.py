"""The manual's links lead somewhere, and its tutorial runs as written."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY, environment

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


@pytest.mark.quick
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_page_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.quick
def test_every_page_that_the_code_names_exists():
    files = [REPOSITORY / "cluster.yaml"]
    for folder in ("matrix", "scripts", "scenarios", "configs", "examples"):
        files += [*(REPOSITORY / folder).rglob("*.py"), *(REPOSITORY / folder).rglob("*.yaml")]
    for file in files:
        for name in re.findall(r"(?<![\w/])docs/[\w-]+\.md", file.read_text()):
            assert (REPOSITORY / name).exists(), f"{file} names {name}"


@pytest.mark.quick
def test_the_page_of_scenario_keys_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts" / "scenario_keys.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `python scripts/scenario_keys.py`"


@pytest.mark.quick
def test_the_reference_and_the_keywords_are_current():
    for path, text in runpy.run_path(str(REPOSITORY / "scripts" / "reference.py"))["files"]().items():
        assert path.read_text() == text, "run `python scripts/reference.py`"


def follow(page, folder):
    """Each block of commands must exit as its comment says, and print the text that is shown under it.

    Returns what each block printed.
    """
    env = environment(PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    blocks, printed = re.findall(r"^```(sh|text)\n(.*?)^```", page.read_text(), re.M | re.S), []
    assert blocks
    for kind, text in blocks:
        if kind == "sh":
            ran = subprocess.run(["bash", "-ec", text], cwd=folder, env=env, capture_output=True, text=True)
            wanted = re.search(r"# exits with (\d)", text)
            assert ran.returncode == (int(wanted[1]) if wanted else 0), text + ran.stdout + ran.stderr
            printed.append(ran.stdout)
        else:
            assert without_chance(text) in without_chance(printed[-1])
    return printed


def without_chance(text):
    """Which of two ranks fails first is a race, and whether releases round alike depends on the processor."""
    text = re.sub(r"(identical|the same but for rounding) (in \d+ steps) \([^)]*\).*", r"\2", text)
    return re.sub(r"[Rr]ank \d", "rank", text)


@pytest.mark.slow
def test_the_tutorial_runs_as_written_and_begins_with_the_readmes_answer(tmp_path):
    job = shutil.copytree(REPOSITORY / "examples" / "trainer", tmp_path / "job")
    printed = follow(REPOSITORY / "docs" / "tutorial.md", job)
    answer = re.search(r"```text\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1]
    assert without_chance(answer) in without_chance(printed[0])
