"""Metrics, time and memory of real jobs on two real releases."""

import csv
import io
import json
import re

import pytest
from support import NEW_TORCH, PRELUDE, TORCH, matrix, qualified, run, write_files, write_scenario

OPENING = f"""{PRELUDE}import json, math, random
is_new = torch.__version__.startswith('{NEW_TORCH}')
def losses(count=12, drift_from=None):
    for step in range(count):
        yield step, 2 / (1 + step) + 0.01 * (is_new and drift_from is not None and step >= drift_from)
"""
PRINTS = "for step, loss in losses({}): print(f'step {{step}} loss {{{}:.6f}}', flush=True)"
JOBS = {
    "same": PRINTS.format("", "loss"),
    "drifts": PRINTS.format("drift_from=4", "loss"),
    "drifts-on-one-rank": PRINTS.format("drift_from=6 if rank else None", "loss"),
    "nan": PRINTS.format("", "math.nan if is_new and step > 8 else loss"),
    "ends-early": PRINTS.format("9 if is_new else 12", "loss"),
    "unseeded": PRINTS.format("200", "1 + random.SystemRandom().random() / 50"),
    "unseeded-and-worse": PRINTS.format("200", "1 + is_new / 2 + random.SystemRandom().random() / 50"),
    "silent": "print('nothing to see')",
    "dicts": "for _, loss in losses(drift_from=2): print({'loss': f'{loss:.4g}', 'eval_loss': 9})",
    "results-file": """
        for step, loss in losses(drift_from=5):
            with open(os.environ['MATRIX_RESULTS'], 'a') as file:
                print(json.dumps({'metric': 'loss', 'step': step, 'value': loss}), file=file)
    """,
}


def changes_of(decided, scenario):
    return [
        (each["change"], each["effect"], each["metric"], each["step"])
        for each in decided["changes"]
        if each["scenario"] == scenario
    ]


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    root = tmp_path_factory.mktemp("metrics")
    for name, code in JOBS.items():
        write_scenario(root / "jobs", name, code, prelude=OPENING)
    return qualified(root / "run", root / "jobs", "--metric", "loss")


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("drifts", 4),
        ("drifts-on-one-rank", 6),
        ("nan", 9),
        ("ends-early", 9),
        ("dicts", 3),
        ("results-file", 5),
        ("unseeded-and-worse", 0),
    ],
)
def test_a_metric_that_changes_blocks_and_names_its_step(metrics, name, step):
    less_work = [("regression", "no-go", "job.work", None)] if name == "ends-early" else []
    assert changes_of(metrics[1], name) == [*less_work, ("regression", "no-go", "loss", step)]


@pytest.mark.parametrize("name", ["same", "unseeded"])
def test_torch_is_not_blamed_for_the_same_values_or_for_noise(metrics, name):
    assert changes_of(metrics[1], name) == []
    assert [each["effect"] for each in metrics[1]["series"] if each["scenario"] == name] == ["go"]


def test_a_metric_that_never_shows_is_incomplete_with_advice(metrics):
    finished, decided = metrics
    assert changes_of(decided, "silent") == [("unjudged", "incomplete", "loss", None)]
    assert "--metric 'loss=REGEX'" in " ".join(matrix("report", finished.folder, "--all").stdout.split())


def test_every_attempt_records_what_it_cost(metrics):
    finished, decided = metrics
    for attempt in finished.cell("same", torch=TORCH)["attempts"]:
        assert attempt["cpu_seconds"] > 0 and all(rank["peak_memory"] > 10 << 20 for rank in attempt["ranks"])
    shown = {cost["quantity"] for cost in decided["costs"] if cost["scenario"] == "same"}
    assert shown == {"seconds", "cpu_seconds", "peak_memory"}


def test_every_report_gives_the_finding(metrics):
    finished, _ = metrics
    assert finished.process.returncode == 1
    texts = {
        form: matrix("report", finished.folder, "--format", form).stdout
        for form in ("table", "markdown", "html", "junit", "csv")
    }
    rows = [row for row in csv.DictReader(io.StringIO(texts.pop("csv"))) if row["scenario"] == "drifts"]
    assert [(row["effect"], row["metric"]) for row in rows] == [("", ""), ("no-go", "loss")]
    for form, text in texts.items():
        assert "it first differs at step 4" in text, form


def test_compare_decides_alike_and_takes_tolerances_and_waivers(metrics, tmp_path):
    finished, decided = metrics

    def compared(*more):
        sides = [finished.folder, finished.folder, "--from", TORCH, "--to", NEW_TORCH]
        (tmp_path / "qualification.json").unlink(missing_ok=True)
        matrix("compare", *sides, "--out", tmp_path, *more)
        return json.loads((tmp_path / "qualification.json").read_text())

    assert compared() == decided
    loose = compared("--atol", "0.02")
    assert changes_of(loose, "drifts") == [] and changes_of(loose, "nan") == changes_of(decided, "nan")
    (tmp_path / "waivers.yaml").write_text("- {scenario: drifts, metric: loss, reason: it is right now}")
    waived = compared("--waivers", tmp_path / "waivers.yaml")
    assert changes_of(waived, "drifts") == [("regression", "go", "loss", 4)]


def test_a_plain_run_records_a_metric_and_is_incomplete_without_it(tmp_path):
    for name in ("same", "silent"):
        write_scenario(tmp_path / "jobs", name, JOBS[name], prelude=OPENING)
    finished = run(tmp_path / "run", tmp_path / "jobs", "--metric", "loss", ray=False)
    printed = " ".join(finished.process.stdout.split())
    assert finished.process.returncode == 3
    assert (
        "loss went from 2 to 0.166667 in 12 values" in printed and "never seen in 1 cell of silent" in printed
    )
    assert "never seen" in matrix("report", finished.folder, "--format", "junit").stdout


@pytest.mark.slow
def test_the_ranks_of_a_launcher_and_a_real_progress_bar_are_read(tmp_path):
    code = """
from tqdm import tqdm
bar = tqdm(total=12, mininterval=0, disable=rank != 0)
for step, loss in losses(drift_from=7):
    print("step", step, "norm", loss + rank)  # in pieces, which the ranks' shared pipe mixes
    bar.update()
    bar.set_postfix(loss=loss)
(kept := dist.barrier(async_op=True)).wait()
dist.destroy_process_group()
"""
    project = write_files(tmp_path / "project", {"train.py": OPENING + code})
    job = [
        "--command",
        "torchrun train.py",
        "--project",
        project,
        "--package",
        "tqdm",
        "--env",
        "PYTHONUNBUFFERED=1",
    ]
    _, decided = qualified(tmp_path / "run", *job, "--metric", "loss", "--metric", "norm")
    assert {each["metric"]: each["step"] for each in decided["changes"]} == {"norm": 7, "loss": 8}


@pytest.mark.slow
def test_a_million_values_are_compared_and_the_page_stays_small(tmp_path):
    code = "rank or print('\\n'.join(f'step {s} loss {v:.9f}' for s, v in losses(10**6, 765_432)))"
    folder = write_scenario(tmp_path, "long", code, prelude=OPENING)
    finished, decided = qualified(tmp_path / "run", folder, "--metric", "loss")
    assert changes_of(decided, "long") == [("regression", "no-go", "loss", 765_432)]
    assert len(matrix("report", finished.folder, "--format", "html").stdout) < 500_000


@pytest.mark.slow
def test_bisect_finds_the_release_that_changes_a_metric(tmp_path):
    folder = write_scenario(tmp_path, "drifts", JOBS["drifts"], prelude=OPENING)
    torches = f"2.1.2,{TORCH},{NEW_TORCH}"
    finished = run(tmp_path / "run", folder, "--metric", "loss", command="bisect", torch=torches, ray=False)
    (boundary,) = json.loads((finished.folder / "bisect.json").read_text())["boundaries"]
    assert (boundary["before"], boundary["after"]) == (TORCH, NEW_TORCH)
    assert re.search(r"step\s+4", finished.process.stdout)


WORK = """
kept = [torch.ones(({plateau} * is_new) << 18)]
time.sleep({start_up} * is_new)
for step in range(40):
    time.sleep({slower} if is_new else 0.01)
    kept.append(torch.ones(({leak} * is_new) << 18))
    rank or print("step", step, flush=True)
"""
PLANTED = {
    "slower-and-leaking": {"slower": 0.04, "leak": 2},
    "larger-and-slow-to-start": {"plateau": 400, "start_up": 2},
}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    root = tmp_path_factory.mktemp("gates")
    for name, planted in PLANTED.items():
        code = WORK.format(**{"plateau": 0, "start_up": 0, "slower": 0.01, "leak": 0} | planted)
        write_scenario(root / "jobs", name, code, prelude=OPENING)
    return qualified(root / "run", root / "jobs", "--max-slowdown", "100%", "--max-memory-growth", "100%")


@pytest.mark.slow
def test_gates_tell_a_leak_from_a_plateau_and_slow_steps_from_a_slow_start(gated):
    details = {(each["scenario"], each["metric"]): each for each in gated[1]["changes"]}
    assert {key: each["change"] for key, each in details.items()} == {
        ("slower-and-leaking", "seconds"): "regression",
        ("slower-and-leaking", "peak_memory"): "regression",
        ("larger-and-slow-to-start", "peak_memory"): "regression",
    }
    assert "It leaks" in details["slower-and-leaking", "peak_memory"]["detail"]
    assert "higher plateau" in details["larger-and-slow-to-start", "peak_memory"]["detail"]
    assert "95% interval" in details["slower-and-leaking", "seconds"]["detail"]


@pytest.mark.slow
def test_measured_attempts_take_turns_with_nothing_beside_them(gated):
    finished, _ = gated
    ends = sorted(
        ((finished.folder / attempt["ranks"][0]["log"]).stat().st_mtime, attempt["seconds"], cell)
        for cell in finished.cells
        for attempt in cell["attempts"]
        if attempt["alone"]
    )
    for name in PLANTED:
        turns = [cell["torch"] for _, _, cell in ends if cell["scenario"] == name]
        assert turns[:6] == [TORCH, NEW_TORCH, NEW_TORCH, TORCH, TORCH, NEW_TORCH]
    assert all(
        end - seconds > earlier - 0.1
        for (earlier, _, _), (end, seconds, _) in zip(ends, ends[1:], strict=False)
    )
