"""A job's command after `--`, and the world size that is tried first."""

import shlex
import subprocess

import pytest

from matrix.cli.main import invoke
from matrix.planning.plan import make_plan


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text("")
    monkeypatch.chdir(tmp_path)


def plan_of(*words, **options):
    return make_plan({"args": words, "torch": ["2.7.1"], "backends": ["gloo"], **options}, online=False)


def test_words_stay_words():
    words = ["a b", "", "$HOME", "*", "it's", "; exit 3", '{"lr": 1}', "#", "--", "x\ny"]
    (job,) = plan_of("A=b c", "bash", "-c", 'printf "%s|" "$A" "$@"', "-", *words, "n={world_size}").scenarios
    argv = job.definition.program.filled({"world_size": "2"}).argv()
    assert subprocess.check_output(argv, text=True).split("|") == ["b c", *words, "n=2", ""]


def test_beside_a_script_or_another_job_they_are_arguments():
    for named in ({"scenarios": ["train.py"]}, {"module": "train"}, {"shell_command": "torchrun train.py"}):
        assert plan_of("python", "-x", **named).scenarios[0].definition.args == ("python", "-x")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--lr 3", "name the program first"),
        ("A=1", "name the program first"),
        ("conda run -n ours python train.py", "leave out `conda run` and its options"),
        ("'torchrun train.py'", "leave out the quotes"),
        ("train.py", "`-- torchrun train.py`"),
        ("torchrun trian.py", "did you mean 'train.py'"),
    ],
)
def test_a_mistaken_command_is_refused(capsys, words, message):
    assert invoke(["qualify", "--from", "2.7.1", "--to", "2.13.0", "--", *shlex.split(words)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options", "sizes"),
    [
        ("torchrun --standalone --nproc_per_node=3 train.py", {}, [3]),
        ("python -m torch.distributed.run --nproc-per-node 2 -m train", {}, [2]),
        ("python -m accelerate.commands.launch train.py --num_processes 8", {}, [1, 2, 4]),
        ("torchrun -m train --num_processes 8 --fast", {}, [1, 2, 4]),
        ("torchrun --nproc-per-node {world_size} train.py", {}, [1, 2, 4]),
        ("torchrun --nproc-per-node 3 train.py", {"world_sizes": [2, 6]}, [2, 6]),
    ],
)
def test_a_number_that_the_launcher_is_plainly_given_is_planned(command, options, sizes):
    assert [cell.world_size for cell in plan_of(*command.split(), **options).cells] == sizes
