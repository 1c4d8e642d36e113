"""The steps of action.yml after the install. Their inputs are the variables QUALIFY_*."""

import base64
import hashlib
import http.client
import itertools
import json
import os
import platform
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

HOME = Path(os.environ["RUNNER_TEMP"], "torch-dist-matrix")
MATRIX = str(HOME / "venv" / "bin" / "matrix")
DECISIONS = {0: "go", 1: "no-go", 3: "incomplete"}
# Our inputs, the runner's tokens, and the files through which a process steers later steps.
NOT_FOR_THE_JOB = re.compile(
    r"(QUALIFY|ACTIONS)_.*|GH_TOKEN|GITHUB_(TOKEN|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)"
)
COMMENTS_A_PAGE = 100


class StepError(Exception):
    pass


def given(name: str) -> str:
    return os.environ.get(f"QUALIFY_{name}", "").strip()


def event() -> Any:
    return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)  # no value can hold it, so none can pose as another output
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())


def annotate(level: str, message: str) -> None:
    print(f"::{level}::" + message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def prepare() -> None:
    """Check the inputs, choose the sides, and fetch their commits. The job runs later, with no token."""
    for switch in ("CACHE", "COMMENT", "UPLOAD"):
        if given(switch) not in ("true", "false"):
            raise StepError(f"The input `{switch.lower()}` must be true or false.")
    if not re.fullmatch(r"\w[\w.-]{0,63}", name := given("NAME"), re.ASCII):
        raise StepError("The input `name` must be up to 64 letters, digits, dots, dashes and underscores.")
    if not Path(given("DIRECTORY")).is_dir():
        raise StepError(f"The working directory {given('DIRECTORY')} does not exist. Was it checked out?")
    if git("config", "--get-regexp", r"^http\..*extraheader$").stdout:
        annotate(
            "warning", "Your job can read git's token. Give actions/checkout `persist-credentials: false`."
        )
    old = given("FROM") or base_of_the_event()
    target = given("TO") or ("" if old in ("", "project") else "project")
    set_outputs({"from": fetched(old), "to": fetched(target)})
    if given("CACHE") == "true":
        # The same folder in each run, since an environment cannot be moved.
        prefix = f"torch-dist-matrix-{platform.machine()}-{name}/"
        set_outputs({"cache-folder": str(HOME / "caches" / name), "cache-prefix": prefix})


def base_of_the_event() -> str:
    """Not for pull_request_target, whose checkout is the base: comparing it with itself would be go."""
    match os.environ["GITHUB_EVENT_NAME"]:
        case "pull_request":
            return f"git:{event()['pull_request']['base']['sha']}"
        case "merge_group":
            return f"git:{event()['merge_group']['base_sha']}"
        case "push" if event()["before"].strip("0"):  # a new branch has only zeros
            return f"git:{event()['before']}"
        case name if not (given("TO") or given("FROM")):
            raise StepError(f"This {name} event has no base to compare with. Give the input `from` or `to`.")
    return ""


def git(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"} | variables
    folder = given("DIRECTORY") or "."
    return subprocess.run(["git", *arguments], cwd=folder, env=env, capture_output=True, text=True)


def commit_of(ref: str) -> str:
    return git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}").stdout.strip()


def fetched(side: str) -> str:
    """The side, under a name that this checkout knows."""
    ref = side.removeprefix("git:")
    if ref == side or commit_of(ref):
        return side
    if ref.startswith("-") or git("check-ref-format", "--allow-onelevel", ref).returncode:
        raise StepError(
            f"The checkout lacks {ref}. Name a branch, a tag or a whole hash, or raise `fetch-depth`."
        )
    is_shallow = git("rev-parse", "--is-shallow-repository").stdout.strip() == "true"
    depth = ["--depth=1"] if is_shallow else []  # a whole history stays whole
    fetch = git("fetch", "--no-tags", *depth, "origin", ref.removeprefix("origin/"), **git_login())
    if fetch.returncode:
        raise StepError(f"Cannot fetch {ref}: {fetch.stderr.strip()}")
    return f"git:{commit_of('FETCH_HEAD')}"


def git_login() -> dict[str, str]:
    """Variables that give one git command the token, which so reaches neither a file nor a command line."""
    if not given("TOKEN"):
        return {}
    login = base64.b64encode(f"x-access-token:{given('TOKEN')}".encode()).decode()
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + 2)}
    # The empty value drops a header that actions/checkout left, since two would be refused.
    for number, value in enumerate(["", f"Authorization: basic {login}"], first):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader"
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def qualify() -> None:
    """Run and report. It succeeds whatever the answer, so that the steps before the gate run."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=HOME))
    run, report = folder / "run", folder / "report.md"
    options = [f"--{name.lower()}={given(name)}" for name in ("FROM", "TO", "COMMAND") if given(name)]
    command = [MATRIX, "qualify", f"--out={run}", *options, *further_arguments()]
    env = {name: value for name, value in os.environ.items() if not NOT_FOR_THE_JOB.fullmatch(name)}
    if cache := given("CACHE_FOLDER"):
        env["MATRIX_CACHE_DIR"] = cache
    began = time.time()

    resume = secrets.token_hex(16)
    print(
        f"::stop-commands::{resume}", flush=True
    )  # the answer quotes the job, which may not command the runner
    code = subprocess.run(command, cwd=given("DIRECTORY") or ".", env=env).returncode
    print(f"\n::{resume}::", flush=True)

    decision = stored_decision(run)
    if decision and decision == DECISIONS.get(code):
        text = (
            written_reports(run, env) or f"## {decision}\n\nThe report could not be made. The log says why.\n"
        )
        if cache:
            set_outputs({"cache-key": given("CACHE_PREFIX") + pruned_cache(Path(cache), began, env)})
    else:
        decision = "incomplete"
        text = f"## No answer\n\n`matrix qualify` ended with code {code} and no decision. The log says why.\n"
    report.write_text(text, encoding="utf-8")
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(text)
    set_outputs({"decision": decision, "run-folder": str(run), "report": str(report)})


def further_arguments() -> list[str]:
    try:
        words = shlex.split(given("ARGUMENTS").replace("\\\n", ""))
    except ValueError as error:
        raise StepError(f"Cannot read the input `arguments`: {error}.") from None
    options = words[: words.index("--")] if "--" in words else words
    if any(word.partition("=")[0] == "--out" for word in options):
        raise StepError("The action chooses --out. Its output `run-folder` says where that is.")
    return words


def stored_decision(run: Path) -> str | None:
    try:
        return str(json.loads((run / "qualification.json").read_bytes())["decision"])
    except (OSError, ValueError):
        return None


def written_reports(run: Path, env: dict[str, str]) -> str:
    """Put the HTML report in the run folder, for those who download it, and return the Markdown."""

    def report(form: str) -> bytes:
        return subprocess.run(
            [MATRIX, "report", run, "--format", form], env=env, stdout=subprocess.PIPE
        ).stdout

    (run / "report.html").write_bytes(report("html"))
    return report("markdown").decode()


def pruned_cache(cache: Path, began: float, env: dict[str, str]) -> str:
    """Drop the downloads and the environments that this run did not use, and return a digest of the rest.

    Otherwise each upgrade would add gigabytes to what every later run restores.
    """
    days = (time.time() - began + 300) / 86_400  # with time for the command to start
    subprocess.run([MATRIX, "envs", "prune", f"--older-than={days}"], env=env)
    names = sorted(path.name for path in cache.glob("envs/*"))
    return hashlib.sha256(" ".join(names).encode()).hexdigest()[:16]


def comment() -> None:
    """Post the report, or put it in the place of our last one. No failure here may fail the gate."""
    if not (pull := event().get("pull_request")):
        return
    marker = f"<!-- torch-dist-matrix: {given('NAME')} -->"
    repository = os.environ["GITHUB_REPOSITORY"]
    address = f"{os.environ['GITHUB_SERVER_URL']}/{repository}/actions/runs/{os.environ['GITHUB_RUN_ID']}"
    report = Path(given("REPORT")).read_text(encoding="utf-8")
    body = {"body": f"{marker}\n\n{report}\nFor {pull['head']['sha']}. [Log and run folder]({address})\n"}
    comments = f"/repos/{repository}/issues/{pull['number']}/comments"
    try:
        if earlier := our_comment(comments, marker):
            api("PATCH", f"/repos/{repository}/issues/comments/{earlier}", body)
        else:
            api("POST", comments, body)
    except (OSError, ValueError, http.client.HTTPException) as error:
        annotate(
            "warning",
            f"The answer is in the job summary, but no comment was posted ({error}). That needs "
            "`pull-requests: write`, which the token lacks for forks, and by default for Dependabot.",
        )


def our_comment(comments: str, marker: str) -> int | None:
    """Its id. Anyone can write the marker, so the author counts too."""
    try:
        login = api("GET", "/user")["login"]
    except urllib.error.HTTPError:  # the token of a workflow or an app, which posts as a bot
        login = None
    for page in itertools.count(1):
        listed = api("GET", f"{comments}?per_page={COMMENTS_A_PAGE}&page={page}")
        for posted in listed:
            author = posted["user"] or {}
            is_ours = author.get("login") == login if login else author.get("type") == "Bot"
            if is_ours and posted["body"].startswith(marker):
                return int(posted["id"])
        if len(listed) < COMMENTS_A_PAGE:
            break
    return None


def api(method: str, path: str, body: object = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["GITHUB_API_URL"] + path, data, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {given('TOKEN')}")
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def gate() -> None:
    if given("DECISION") != "go":
        raise StepError(f"The answer is {given('DECISION') or 'missing'}. The job summary says why.")


if __name__ == "__main__":
    try:
        {"prepare": prepare, "qualify": qualify, "comment": comment, "gate": gate}[sys.argv[1]]()
    except StepError as error:
        annotate("error", str(error))
        sys.exit(1)
