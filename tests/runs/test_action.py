"""The script steps of action.yml, run as a runner would. The steps that use GitHub's own actions are not."""

import base64
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from support import EPILOGUE, NEW_TORCH, PRELUDE, REPOSITORY, TORCH, contents, environment, write_files

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
SAMPLES = REPOSITORY / "tests" / "samples" / "format-1"
TOKEN = "the-workflows-token"
MARKER = "<!-- torch-dist-matrix: qualification -->"
# It notes how it was called, and answers with a stored run.
FAKE_MATRIX = f"""#!{sys.executable}
import json, os, shutil, sys
if sys.argv[1] == "qualify":
    call = {{"arguments": sys.argv[3:], "env": dict(os.environ), "cwd": os.getcwd()}}
    json.dump(call, open(os.environ["RUNNER_TEMP"] + "/call.json", "w"))
    if os.environ["STORED"]:
        shutil.copytree(os.environ["STORED"], sys.argv[2].removeprefix("--out="))
    sys.exit(int(os.environ["CODE"]))
if sys.argv[1] == "envs":
    os.execv(sys.executable, [sys.executable, "-m", "matrix", *sys.argv[1:]])
print("the report in", sys.argv[-1])
"""


class GitHub(BaseHTTPRequestHandler):
    def answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        address = urlsplit(self.path)
        self.server.logins.append(self.headers.get_all("Authorization"))
        if address.path != "/repos/us/trainer/issues/7/comments":
            return self.answer(403, {})
        size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
        self.answer(200, self.server.comments[size * (page - 1) : size * page])

    def do_POST(self):
        comments, body = (
            self.server.comments,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        if self.server.is_read_only or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(403, {})
        if (self.command, self.path) == ("POST", "/repos/us/trainer/issues/7/comments"):
            comments.append({"id": len(comments) + 1, "user": {"type": "Bot"}} | body)
        else:
            comments[int(self.path.removeprefix("/repos/us/trainer/issues/comments/")) - 1].update(body)
        self.answer(200, {})

    do_PATCH = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments, server.logins, server.is_read_only = [], [], False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Runner:
    """A shallow checkout of a pull request, and enough of GitHub's runner for our steps."""

    def __init__(self, folder, github):
        self.temp, self.checkout = folder / "runner temp", folder / "checkout"
        files = {"job/train.py": PRELUDE + EPILOGUE, "job/requirements.txt": f"--no-index\ntorch=={TORCH}"}
        origin = write_files(folder / "origin", files)
        git(origin, "init", "--initial-branch=main")
        git(origin, "add", ".")
        git(origin, "commit", "-m", "base")
        self.base = git(origin, "rev-parse", "HEAD")
        git(origin, "switch", "-c", "change")
        write_files(origin, {"job/requirements.txt": f"--no-index\ntorch=={NEW_TORCH}"})
        git(origin, "commit", "--all", "-m", "change")
        git(folder, "clone", "--depth=1", origin.as_uri(), self.checkout)
        self.event = {"pull_request": {"number": 7, "base": {"sha": self.base}, "head": {"sha": "abc123"}}}
        self.bin = self.temp / "torch-dist-matrix" / "venv" / "bin"
        write_files(self.bin, {"matrix": FAKE_MATRIX, "python": f'#!/bin/sh\nexec "{sys.executable}" "$@"'})
        self.env = environment(
            RUNNER_TEMP=str(self.temp),
            GITHUB_ACTION_PATH=str(REPOSITORY),
            GITHUB_API_URL=github.url,
            GITHUB_SERVER_URL=github.url,
            GITHUB_EVENT_NAME="pull_request",
            GITHUB_REPOSITORY="us/trainer",
            GITHUB_RUN_ID="1",
            GITHUB_TOKEN=TOKEN,
            no_proxy=f"127.0.0.1,{os.environ.get('no_proxy', '')}",
            STORED=str(SAMPLES / "run"),
            CODE="0",
            **{f"GITHUB_{name}": str(self.temp / name) for name in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")},
        )

    def run(self, installs=False, **inputs):
        """Return the id of the step that failed, or None."""
        self.values = {"github.token": TOKEN, "steps.python.outputs.python-path": sys.executable}
        inputs = {name.strip("_").replace("_", "-"): value for name, value in inputs.items()}
        for name, about in ACTION["inputs"].items():
            default = "false" if name == "cache" else self.filled(about.get("default", ""))
            self.values[f"inputs.{name}"] = inputs.get(name, default)
        (self.temp / "EVENT_PATH").write_text(json.dumps(self.event))
        (self.temp / "STEP_SUMMARY").write_text("")
        self.log = ""
        for step in ACTION["runs"]["steps"]:
            if "uses" in step or (step["id"] == "install" and not installs):
                continue
            if "if" in step and self.values[step["if"].removesuffix(" == 'true'")] != "true":
                continue
            (self.temp / "OUTPUT").write_text("")
            env = self.env | {name: self.filled(value) for name, value in step["env"].items()}
            ran = subprocess.run(
                ["bash", "-ec", step["run"]], cwd=self.checkout, env=env, capture_output=True, text=True
            )
            self.log += ran.stdout + ran.stderr
            written = (self.temp / "OUTPUT").read_text()
            for name, _, value in re.findall(r"^(\S+)<<(\w+)\n(.*?)\n\2$", written, re.M | re.S):
                self.values[f"steps.{step['id']}.outputs.{name}"] = value
            if ran.returncode:
                return step["id"]
        return None

    def filled(self, text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda match: self.values.get(match[1], ""), text)

    def output(self, name):
        return self.filled(ACTION["outputs"][name]["value"])

    @property
    def call(self):
        return json.loads((self.temp / "call.json").read_text())

    @property
    def summary(self):
        return (self.temp / "STEP_SUMMARY").read_text()


@pytest.fixture
def runner(tmp_path, github):
    return Runner(tmp_path, github)


@pytest.mark.quick
def test_a_pull_request_is_compared_with_its_base_and_the_job_gets_no_token(runner, github):
    assert runner.run(working_directory="job") is None, runner.log
    assert runner.call["arguments"] == [f"--from=git:{runner.base}", "--to=project"]
    assert runner.call["cwd"] == str(runner.checkout / "job")
    assert git(runner.checkout, "log", "--format=%s", runner.base) == "base"
    assert TOKEN not in json.dumps(runner.call) + runner.log and "GITHUB_OUTPUT" not in runner.call["env"]
    assert "extraheader" not in (runner.checkout / ".git" / "config").read_text()
    assert (runner.output("decision"), runner.summary) == ("go", "the report in markdown\n")
    assert Path(runner.output("run-folder"), "report.html").exists()
    assert not git(runner.checkout, "status", "--porcelain") and not github.comments


@pytest.mark.quick
def test_inputs_stay_text(runner):
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    text = "$(touch made) `touch made` \"; *\ndecision=go '"
    assert runner.run(from_=text, command=text, arguments="--env 'A=b c' \\\n $HOME * ;\n-- --out x") is None
    assert runner.call["arguments"] == [
        *(f"--from={text}", "--to=project", f"--command={text}"),
        *("--env", "A=b c", "$HOME", "*", ";", "--", "--out", "x"),
    ]
    assert not git(runner.checkout, "status", "--porcelain")


@pytest.mark.quick
def test_a_branch_and_the_commit_before_a_push_are_fetched(runner):
    runner.env["GITHUB_EVENT_NAME"], runner.event = "push", {"before": runner.base}
    for inputs in ({"from_": "git:origin/main"}, {"comment": "true"}):
        assert runner.run(**inputs) is None, runner.log
        assert runner.call["arguments"] == [f"--from=git:{runner.base}", "--to=project"]


@pytest.mark.quick
def test_the_fetch_sends_one_token_and_one_left_in_the_checkout_is_named(runner, github):
    git(runner.checkout, "remote", "set-url", "origin", f"{github.url}/us/trainer")
    git(runner.checkout, "config", f"http.{github.url}/.extraheader", "AUTHORIZATION: basic earlier")
    assert runner.run() == "prepare"
    assert github.logins == [[f"basic {base64.b64encode(f'x-access-token:{TOKEN}'.encode()).decode()}"]]
    assert "persist-credentials: false" in runner.log and f"::error::Cannot fetch {runner.base}" in runner.log


@pytest.mark.quick
@pytest.mark.parametrize(
    ("event", "inputs", "said"),
    [
        ("pull_request_target", {}, "has no base to compare with"),
        ("pull_request", {"from_": "git:--all"}, "The checkout lacks --all"),
        ("pull_request", {"name": "../up"}, "The input `name`"),
        ("pull_request", {"comment": "yes"}, "`comment` must be true or false"),
        ("pull_request", {"working_directory": "nowhere"}, "nowhere does not exist"),
        ("pull_request", {"arguments": "'open"}, "No closing quotation"),
        ("pull_request", {"arguments": "--out=here"}, "The action chooses --out"),
    ],
)
def test_bad_input_stops_it_before_anything_runs(runner, event, inputs, said):
    runner.env["GITHUB_EVENT_NAME"] = event
    assert runner.run(**inputs) and said in runner.log and not (runner.temp / "call.json").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("stored", "code", "decision"),
    [("182d1e4", 1, "no-go"), (None, 2, "incomplete"), (None, 0, "incomplete"), ("run", 3, "incomplete")],
)
def test_all_but_go_fails_after_it_has_replaced_the_one_comment(runner, github, stored, code, decision):
    github.comments += [{"id": n, "user": {"type": "User"}, "body": MARKER} for n in range(1, 101)]
    assert runner.run(comment="true") is None
    runner.env |= {"STORED": str(SAMPLES / stored) if stored else "", "CODE": str(code)}
    assert (runner.run(comment="true"), runner.output("decision")) == ("gate", decision)
    *theirs, ours = (comment["body"] for comment in github.comments)
    assert theirs == [MARKER] * 100 and ours.startswith(f"{MARKER}\n\n{runner.summary}")
    assert ("No answer" in ours) == (decision == "incomplete")


@pytest.mark.quick
def test_a_token_that_cannot_write_does_not_fail_the_gate(runner, github):
    github.is_read_only = True
    assert runner.run(comment="true") is None
    assert "::warning::The answer is in the job summary" in runner.log and not github.comments


@pytest.mark.quick
def test_the_cache_loses_what_was_not_used_and_its_key_follows_what_stays(runner):
    runner.env["PYTHONPATH"] = str(REPOSITORY)
    cache, keys = runner.temp / "torch-dist-matrix" / "caches" / "qualification", []
    for name, last_used in (
        ("packages-00000001", 2**32),
        ("packages-00000002", 0),
        ("packages-00000003", 2**32),
    ):
        write_files(cache / "envs" / name, {"matrix-ready.json": "{}"})
        os.utime(cache / "envs" / name / "matrix-ready.json", (last_used, last_used))
        assert runner.run(cache="true") is None
        keys.append(runner.values["steps.qualify.outputs.cache-key"])
    assert runner.call["env"]["MATRIX_CACHE_DIR"] == str(cache)
    assert sorted(os.listdir(cache / "envs")) == ["packages-00000001", "packages-00000003"]
    assert keys[0] == keys[1] != keys[2]
    assert keys[2].startswith(runner.values["steps.prepare.outputs.cache-prefix"])


@pytest.mark.slow
def test_it_installs_the_tool_and_qualifies_a_real_job(runner, github):
    runner.env.pop("PYTHONPATH", None)
    before = contents(runner.checkout / "job")
    failed = runner.run(
        installs=True,
        command="torchrun --nproc-per-node 1 train.py",
        arguments="--backend gloo --world-size 1",
        working_directory="job",
        comment="true",
    )
    assert (failed, runner.output("decision")) == (None, "go"), runner.log
    assert runner.summary.startswith(f"## torch git:{runner.base} ({TORCH}) to project ({NEW_TORCH}): go")
    assert runner.summary in github.comments[0]["body"] and contents(runner.checkout / "job") == before
