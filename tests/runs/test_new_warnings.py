"""`qualify` lists the warnings that only the target gives."""

import json
import shutil

import pytest
from support import NEW_TORCH, PRELUDE, TORCH, matrix, qualified, write_files, write_scenario

SECRET = "n0t-f0r-the-d1sk"
START = PRELUDE + "import warnings\nis_new = not torch.__version__.startswith('2.7')\n"
PACKAGE = {
    "train_kit-1.dist-info/RECORD": "kit/__init__.py,,\n",
    "kit/__init__.py": """\
        import torch, torch.distributed as dist
        def gather():
            dist.all_gather_into_tensor(torch.empty(dist.get_world_size()), torch.ones(1))
        """,
}
WARNS = """
import kit
kit.gather()  # gathers
warnings.warn(f"{object()} of torch {torch.__version__} in {torch.__file__} on rank{rank}")
if is_new:
    torch.tensor([1.0]).new_empty(0).std()  # in C++
    warnings.warn(f"rank{rank} of {world_size} has <b>{os.environ['ONLY_HERE']}</b>\\x07")  # own
    class Rows(torch.utils.data.Dataset):
        def __getitem__(self, index):
            warnings.warn("in a worker")  # worker
            return index
    list(torch.utils.data.DataLoader(Rows(), sampler=[0], num_workers=1))
"""
SCRIPTS = {
    "crashes": "if is_new:\n    warnings.warn('last words')\n    os.kill(os.getpid(), 9)",
    "mended": "assert is_new\nwarnings.warn('beyond where the old side got')",
    "floods": "for letter in 'abcdefghijklmnopqrstuvwxyz':\n    warnings.warn(letter * (2 + is_new))",
}


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warnings")
    packages = write_files(folder / "packages", PACKAGE)
    scripts = {"warns": f"sys.path.append({str(packages)!r}){WARNS}", **SCRIPTS}
    scenarios = [write_scenario(folder, name, code, prelude=START) for name, code in scripts.items()]
    return qualified(folder / "run", *scenarios, world_size="1,2", env={"ONLY_HERE": SECRET}, ray=False)


def new_in(upgrade, scenario):
    return [each for each in upgrade[1]["new_warnings"] if each["scenario"] == scenario]


def line_of(upgrade, comment):
    lines = (upgrade[0].folder.parent / "warns/repro.py").read_text().splitlines()
    return next(f"repro.py:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


def test_each_is_listed_once_with_its_line_and_package(upgrade):
    found = [(each["at"], each["package"], each["own_line"]) for each in new_in(upgrade, "warns")]
    assert found == [
        *((line_of(upgrade, comment), None, None) for comment in ("in C++", "own", "worker")),
        ("kit/__init__.py:3", "train-kit", line_of(upgrade, "gathers")),
    ]


def test_they_are_printed_and_change_no_decision(upgrade):
    finished, qualification = upgrade
    assert "Warnings that only the target gives (5)" in finished.process.stdout
    assert {each["scenario"] for each in qualification["changes"] if each["effect"] != "go"} == {"crashes"}


def test_a_crash_loses_none(upgrade):
    assert [each["message"] for each in new_in(upgrade, "crashes")] == ["last words"]


@pytest.mark.parametrize("scenario", ["mended", "floods"])
def test_nothing_is_claimed_beyond_what_the_old_side_noted(upgrade, scenario):
    assert new_in(upgrade, scenario) == []


def test_a_message_is_masked_and_stays_text(upgrade):
    folder = upgrade[0].folder
    assert "<b>***</b>" in new_in(upgrade, "warns")[1]["message"]
    assert not [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert "&lt;b&gt;***" in matrix("report", folder, "--format", "html").stdout
    assert "\x07" not in upgrade[0].process.stdout


def compared(folder, out):
    matrix("compare", folder, folder, "--from", TORCH, "--to", NEW_TORCH, "--out", out)
    return json.loads((out / "qualification.json").read_text())["new_warnings"]


def test_compare_gives_the_same(upgrade, tmp_path):
    assert compared(upgrade[0].folder, tmp_path / "out") == upgrade[1]["new_warnings"]


def test_nothing_is_claimed_against_a_run_that_noted_no_warnings(upgrade, tmp_path):
    folder = shutil.copytree(upgrade[0].folder, tmp_path / "run")
    for cell in upgrade[0].cells:
        if cell["torch"] == TORCH:
            for noted in list(folder.glob(f"files/{cell['id']}/*/warnings_given")):
                shutil.rmtree(noted)
    assert compared(folder, tmp_path / "out") == []
