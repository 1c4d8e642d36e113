"""A no-go of a pull request, from the search for its cause to the reports."""

import json
import os
import signal
import subprocess

from indexes import repository, wheel
from support import COMMAND, EPILOGUE, PRELUDE, TORCH, environment, matrix, wait_until, write_files

# The old code on the new package is the search's first run, and waits there for as long as it is told to.
JOB = """
from importlib import metadata
import own
dist.barrier()
is_new = metadata.version("fragile") == "2"
if is_new and own.IS_OLD and os.path.exists(gate := os.environ["GATE"]):
    open(gate + ".reached", "w").close()
    time.sleep(900)
assert not is_new, "it broke"
"""


def test_a_stopped_search_keeps_the_answer_and_goes_on_to_the_package_to_blame(tmp_path):
    out, gate = tmp_path / "run", tmp_path / "gate"
    for version in "12":
        wheel(tmp_path / "wheels", "fragile", version=version)
    needs = f"--no-index\n--find-links {tmp_path}/wheels\ntorch=={TORCH}\nfragile=="
    files = {"train.py": PRELUDE + JOB + EPILOGUE, "own.py": "IS_OLD = True", "requirements.txt": needs + "1"}
    repository(project := write_files(tmp_path / "project", files))
    write_files(project, {"own.py": "IS_OLD = False", "requirements.txt": needs + "2"})
    gate.touch()
    words = ["qualify", "train.py", "--from=git:HEAD", "--to=project", "--backend=gloo", "--world-size=1"]
    with subprocess.Popen(
        [*COMMAND, *words, f"--env=GATE={gate}", "--out", out],
        cwd=project,
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            wait_until(lambda: (tmp_path / "gate.reached").exists() or driver.poll() is not None)
            assert json.loads((out / "qualification.json").read_text())["decision"] == "no-go"
            os.killpg(driver.pid, signal.SIGINT)
            said = " ".join(driver.communicate(timeout=120)[0].split())
        finally:
            driver.kill()
    assert driver.returncode == 1
    assert "among the code and fragile 1 to 2, which could not be separated (the search was stopped" in said

    gate.unlink()
    resumed = matrix("qualify", "--resume", "--out", out, cwd=project)
    (blame,) = json.loads((out / "qualification.json").read_text())["blame"]
    assert resumed.returncode == 1 and (blame["blamed"], blame["cleared"]) == (["fragile"], ["code"])
    assert [(run["moved"], run["outcome"]) for run in blame["runs"][1:]] == [
        (["fragile"], "no-go"),
        (["code"], "go"),
    ]
    reports = [matrix("report", out, "--format", form).stdout for form in ("markdown", "html")]
    assert all("The change to blame is fragile 1 to 2" in text for text in (resumed.stdout, *reports))
    assert matrix("report", out / blame["runs"][1]["folder"]).returncode == 0
    assert not list(out.glob("target-lock*"))
