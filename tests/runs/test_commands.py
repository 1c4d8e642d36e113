"""The commands, as a user types them."""

import json
import shlex
import subprocess
import sys
import time

import pytest
from support import OLD_TORCH, PRELUDE, TORCH, matrix, run, write_files, write_scenario


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run leaf-brodcast", "did you mean 'leaf-broadcast'"),
        ("run leaf-broadcast/detatch", "did you mean 'detach'"),
        ("run missing.py", "no such file"),
        ("run --backend ncl", "did you mean 'nccl'"),
        ("run --world-size 0", "greater than or equal to 1"),
        ("run --world-size 5000", "1024"),
        ("run --world-size two", "whole number"),
        ("run --timeout -1", "timeout"),
        ("run --torch 2.7.9", "nearest: 2.7.1 and 2.8.0"),
        ("run --torch /bin/ls", "does not run as a Python"),
        ("run --error boom", "bare .py file"),
        ("run --tag fspd", "did you mean 'fsdp'"),
        ("run --config none.yaml", "cannot read"),
        ("run --address nowhere", "HOST:PORT"),
        ("run --resume", "no run"),
        ("run --out /dev/null", "run folder"),
        ("run * --torch 1.4..2.16 --world-size 1,2,3,4,5,6,7,8", "the limit is 250,000"),
        ("qualify --from 2.7.1", "name the target with --to"),
        ("qualify --from 2.5..2.7 --to 2.8", "name one"),
        ("qualify --from 2.7 --to 2.8 --waivers none.yaml", "cannot read"),
        ("bisect leaf-all-gather --torch 2.7.1", "two or more"),
        ("report .", "not a run folder"),
        ("frobnicate", "No such command"),
    ],
)
@pytest.mark.quick
def test_bad_input_is_refused_before_anything_starts(tmp_path, arguments, message):
    refused = matrix(*arguments.split(), cwd=tmp_path, env={"MATRIX_CACHE_DIR": str(tmp_path / "cache")})
    assert (refused.returncode, refused.stdout) == (2, "")
    assert message in refused.stderr and "Traceback" not in refused.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.quick
def test_plan_lists_every_cell_without_ray_or_downloads(tmp_path):
    code = "import sys; from matrix.cli.main import invoke; invoke(sys.argv[1:])"
    code += "; assert 'ray' not in sys.modules"
    arguments = ["plan", "fsdp-divide-factor-ignored", "--backend", "GLOO, gloo-cuda", "--format", "json"]
    env = {"MATRIX_CACHE_DIR": str(tmp_path / "cache"), "RAY_ADDRESS": "local", "CUDA_VISIBLE_DEVICES": ""}
    plan = json.loads(subprocess.check_output([sys.executable, "-c", code, *arguments], env=env))
    fates = {(c["torch"], c["backend"], c["world_size"]): (c["verdict"], c["reason"]) for c in plan["cells"]}
    assert len(fates) == 18 and fates["2.7.1", "gloo", 2] == (None, None)
    assert fates["2.1.2", "gloo", 2] == ("not-applicable", "needs torch >=2.7")
    assert fates["2.7.1", "gloo-cuda", 2][0] == "untested"
    assert [(d["torch"], d["source"], d["cached"]) for d in plan["downloads"]] == [
        ("2.7.1", "conda", False),
        ("2.13.0", "conda", False),
    ]
    assert not (tmp_path / "cache").exists()


@pytest.mark.quick
def test_a_parameters_value_may_hold_a_comma(tmp_path):
    params = {"shape": ["2,3", "4, 5", "2"], "op": "sum, max"}
    folder = write_scenario(tmp_path, "s", "", params=params, unaffected=[{"params": {"shape": "2,3"}}])

    def planned(*flags):
        axes = ["--torch", TORCH, "--backend", "gloo", "--world-size", 2, "--param", "op=max"]
        cells = json.loads(matrix("plan", folder, *axes, *flags, "--format", "json").stdout)["cells"]
        return {cell["params"]["shape"]: cell["expected"] for cell in cells}

    assert planned() == {"2,3": "passed", "4, 5": None, "2": None}
    assert list(planned("--param", "shape=2,3")) == ["2,3"]
    assert list(planned("--param", "shape=4, 5,2")) == ["4, 5", "2"]
    (folder / "scenario.yaml").write_text('title: t\nparams: [{shape: "(2, 3)", op: max}]')
    assert list(planned()) == ["(2, 3)"]


@pytest.mark.slow
def test_founding_bugs_come_and_go_at_world_size_8_and_nccl_is_untested(tmp_path):
    axes = {"torch": f"{OLD_TORCH},{TORCH}", "backend": "gloo,nccl", "world_size": "1,8"}
    finished = run(
        tmp_path, "gloo-reduce-scatter-missing", "--strict", env={"CUDA_VISIBLE_DEVICES": ""}, **axes
    )
    verdicts = {(c["torch"], c["backend"], c["world_size"]): c["verdict"] for c in finished.cells}
    assert [verdicts[torch, "gloo", 8] for torch in (OLD_TORCH, TORCH)] == ["reproduced", "passed"]
    assert {verdict for key, verdict in verdicts.items() if key[1] == "nccl"} == {"untested"}
    rows = [line.split() for line in finished.process.stdout.splitlines()]
    assert ["gloo-reduce-scatter-missing", "gloo", "1,8", "reproduced", "passed"] in rows
    assert "Not tested: 4 cells on nccl: needs a GPU" in finished.process.stdout
    assert finished.process.returncode == 3


def test_a_run_in_which_nothing_applies_is_incomplete(tmp_path):
    finished = run(tmp_path, "ddp-replica-parameters-cpu", ray=False)
    assert finished.process.returncode == 3 and "needs torch <1.7" in finished.process.stdout


def test_a_bare_script_from_its_rerun_command_to_a_scenario_folder(tmp_path):
    script = tmp_path / "mon rapport" / "bug.py"
    script.parent.mkdir()
    script.write_text(PRELUDE + "if rank: raise ValueError(sys.argv[1] + os.environ['TAIL'])\ndist.barrier()")
    keys = ["--env", "TAIL=om", "--", "bo"]
    surprised = run(tmp_path / "first", script, "--error", "KeyError: boom", *keys)
    assert surprised.process.returncode == 1 and surprised.cells[0]["attempts"][0]["fresh"]

    (command,) = [line for line in surprised.process.stdout.splitlines() if line.startswith("  matrix run")]
    planned = json.loads(matrix("plan", "--format", "json", *shlex.split(command)[2:]).stdout)
    assert [cell["id"] for cell in planned["cells"]] == [surprised.cells[0]["id"]]

    assert (
        matrix("new", script, "--out", tmp_path / "made", "--error", "ValueError: boom", *keys).returncode
        == 0
    )
    measured = run(tmp_path / "second", tmp_path / "made")
    assert (measured.cells[0]["verdict"], measured.cells[0]["cause"]["rank"]) == ("reproduced", 1)

    with (tmp_path / "made" / "scenario.yaml").open("a") as file:
        file.write(matrix("report", measured.folder, "--format", "affects").stdout)
    planned = json.loads(matrix("plan", tmp_path / "made", "--format", "json").stdout)
    expected = [(c["torch"], c["backend"], c["world_size"]) for c in planned["cells"] if c["expected"]]
    assert expected == [(TORCH, "gloo", 2)]


@pytest.mark.slow
def test_small_cells_pass_a_hang_and_a_large_one_is_not_starved(tmp_path):
    stamp = f"if rank == 0: print(sys.argv[1], file=open({str(tmp_path / 'order')!r}, 'a'))\ndist.barrier()\n"
    waits = f"while len(open({str(tmp_path / 'order')!r}).readlines()) < 22: time.sleep(0.1)"
    write_scenario(
        tmp_path / "s", "a-waits", stamp + waits, args=["waits"], requires={"world_size": 2}, timeout=120
    )
    write_scenario(
        tmp_path / "s",
        "b-small",
        stamp,
        args=["small"],
        params={"n": list(range(20))},
        requires={"world_size": 2},
    )
    write_scenario(tmp_path / "s", "c-large", stamp, args=["large"], requires={"world_size": 6})
    finished = run(tmp_path / "run", tmp_path / "s", world_size="2,6")
    assert [cell["verdict"] for cell in finished.cells].count("passed") == 22


def test_doctor_says_what_is_missing_and_how_to_fix_it():
    examined = matrix("doctor", env={"CUDA_VISIBLE_DEVICES": ""})
    assert examined.returncode == 0
    assert "an embedded Ray" in examined.stdout and "no GPU" in examined.stdout and "fix:" in examined.stdout


def test_a_command_does_not_wait_for_an_import_of_a_torch_that_is_known(tmp_path):
    command = "echo parent: $(grep -c libtorch /proc/$PPID/maps); python -c 'import torch'"
    job = ["--command", command, "--project", write_files(tmp_path / "job", {"a": ""}), "--no-group"]
    unmet = {"TORCH_SETTING_OF_THIS_TEST": str(time.time())}
    for name, is_imported in {"first": True, "again": False}.items():
        finished = run(tmp_path / name, *job, world_size=1, ray=False, env=unmet)
        assert [(cell["verdict"], cell["torch_version"]) for cell in finished.cells] == [("passed", TORCH)]
        logs = "".join(log.read_text() for log in finished.folder.glob("logs/*/*.log"))
        assert ("parent: 0" not in logs) is is_imported
