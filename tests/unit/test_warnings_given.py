"""The probe that notes warnings leaves the job's own as they are."""

import json
import os
import subprocess
import sys

import pytest
from support import REPOSITORY

from matrix.rankside.warning_lines import FULL, MORE, Warned, parse
from matrix.upgrade.questions.new_warnings import only_in

EVERY_WAY = """\
import logging, sys, traceback, warnings
print(warnings.filters, warnings.warn, warnings.showwarning.__module__)
def helper(text, category=UserWarning):
    warnings.warn(text, category, stacklevel=2)
for _ in range(3):
    helper("shown once")
print(sorted(map(str, __warningregistry__.items())))
with warnings.catch_warnings(record=True) as caught:
    helper("recorded")
    print([(type(each), str(each)) for each in caught])
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    helper("ignored")
    warnings.simplefilter("error")
    try:
        helper("raised")
    except UserWarning:
        traceback.print_exc()
with warnings.catch_warnings():
    warnings.showwarning = lambda *_: traceback.print_stack()
    helper("shown with its stack")
logging.basicConfig()
logging.captureWarnings(True)
helper("logged")
logging.captureWarnings(False)
class Late:
    def __del__(self, warn=warnings.warn):
        warn("at the very end")
late = Late()
"""


def run(folder, code, probed=True):
    """What it printed, and what was noted."""
    (folder / "job.py").write_text(code)
    context = {"settings": {}, "folder": str(folder), "own_code": [str(folder)]}
    ours = {
        "PYTHONPATH": str(REPOSITORY / "matrix/rankside/boot"),
        "MATRIX_PROBES": json.dumps({"warnings_given": context}),
    }
    variables = os.environ | (ours if probed else {})
    done = subprocess.run(
        [sys.executable, "job.py"], cwd=folder, env=variables, capture_output=True, check=True
    )
    assert not (folder / "errors.txt").exists()
    return (done.stdout, done.stderr), probed and parse((folder / "given.tsv").read_bytes())


def test_the_job_meets_what_it_would_have_met(tmp_path):
    printed, noted = run(tmp_path, EVERY_WAY)
    assert printed == run(tmp_path, EVERY_WAY, probed=False)[0]
    assert [(each.at, each.message) for each in noted[:4]] == [
        ("job.py:6", "shown once"),
        ("job.py:9", "recorded"),
        ("job.py:21", "shown with its stack"),
        ("job.py:24", "logged"),
    ]


def test_a_warning_that_only_counts_is_noted_once_by_all_processes(tmp_path):
    code = "import os, warnings\nfor n in range(100): warnings.warn(f'step {n} of {os.getpid()}')"
    run(tmp_path, code)
    assert len(run(tmp_path, code)[1]) == 1


def test_what_is_noted_is_bounded(tmp_path):
    one_line = "import warnings\nfor n in range(100): warnings.warn('x' * n)\n"
    noted = run(tmp_path, one_line + "warnings.warn('word ' * 9999)\n" * 400)[1]
    assert [each.message for each in noted if each.at == "job.py:2"][20:] == [MORE]
    assert noted[-1] == FULL and noted[-2].message.endswith(" word ...")
    assert (tmp_path / "given.tsv").stat().st_size < 600_000


def test_any_text_stays_one_line_of_text(tmp_path):
    noted = run(tmp_path, r"import warnings; warnings.warn('a\tb\nc\0d\udc80\r')")[1]
    assert noted == [Warned("UserWarning", "job.py:1", "", "", "a\tb c d?")]


@pytest.mark.parametrize(
    ("one", "other", "is_the_same"),
    [
        ("needs torch 2.7.1+cpu.", "needs torch 2.13.0a0+git1f2e.", True),
        ("gone in v2.9", "gone in v2.15.0", True),
        ("run 3f594f68cc01 is slow", "run a1d98a641745 is slow", True),
        ("[rank0] took 1.5e-3 s", "[rank12] took 7 s", True),
        ("shape [2, 3]", "shape [4]", True),
        ("slow (Triggered internally at /a/B.cpp:12.)", "slow", True),
        ("conv2d is deprecated", "conv3d is deprecated", False),
        ("c10d.gather is deprecated", "c10d.scatter is deprecated", False),
    ],
)
def test_a_warning_is_known_by_its_words(one, other, is_the_same):
    assert (only_in({warned(other, "b.py:2")}, {warned(one)}) == []) is is_the_same


def test_a_warning_that_takes_the_place_of_one_like_it_is_only_reworded():
    text = "To copy construct from a tensor, it is recommended to use {0} or {0}.requires_grad_(), not that"
    old, new = warned(text.format("x.clone().detach()")), warned(text.format("x.detach().clone()"))
    assert only_in({new}, {old}) == []
    assert only_in({old, new}, {old}) == [new]
    assert only_in({other := warned("To copy a tensor is deprecated")}, {old}) == [other]


def warned(message, at="a.py:1"):
    return Warned("UserWarning", at, "", "", message)
