"""Secrets reach neither the run folder nor the screen, and hiding them changes no verdict."""

import json
import os
import shlex
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import OLD_TORCH, PRELUDE, TORCH, matrix, run, write_files, write_scenario

from matrix.cli.main import invoke
from matrix.cli.report import report_command
from matrix.core.redaction import Redactor, storable
from matrix.engine import records
from matrix.engine.run_info import describe_run, redactor_for
from matrix.planning.plan import make_plan
from matrix.spec.waivers import Waiver
from matrix.store.masking import masked
from matrix.store.results import CellResult, RunInfo

# Each holds a canary, which no way of printing the rest would alter.
IN_THE_SHELL = {
    "MYSQLPASSWORD": "canary01",
    "SLACK_TOKEN3": "xoxb-canary02",
    "STRIPE_KEY": "sk_live_canary03",
    "NOTHING_SUSPECT": "canary04",
    "AWS_SECRET_ACCESS_KEY": "/canary05/abc+def",
    "SIGNING": "ab\\canary06\\n'\"é",
    "CERTIFICATE": "-----BEGIN KEY-----\ncanary07\ncanary08==\n-----END KEY-----",
    "PIP_EXTRA_INDEX_URL": "https://me:canary09@host.invalid/simple",
}
TELLS_ALL = """
import json
print(dict(os.environ), json.dumps(dict(os.environ)), os.environb, *os.environ.values(), sys.argv, flush=True)
os.system("export -p")
raise KeyError(" ".join(os.environ[name] for name in ("SIGNING", "CERTIFICATE", "OWN")))
"""


@pytest.mark.slow
def test_no_value_of_an_unknown_variable_is_stored(tmp_path):
    write_scenario(tmp_path, "folder", TELLS_ALL, env={"OWN": "r{rank}-canary10", "MODE": "fast"})
    (tmp_path / "bare.py").write_text(PRELUDE + TELLS_ALL)
    (tmp_path / "config.yaml").write_text("backends: [{name: gloo, env: {FABRIC: canary11}}]")
    keys = ["--config", "config.yaml", "--env", "OWN=canary12", "--", IN_THE_SHELL["NOTHING_SUSPECT"]]
    finished = run(tmp_path / "run", "folder", "bare.py", *keys, cwd=tmp_path, env=IN_THE_SHELL)
    assert [cell["cause"]["exception"] for cell in finished.cells] == ["KeyError"] * 2
    texts = {path.name: path.read_text() for path in finished.folder.rglob("*") if path.is_file()}
    texts |= {"screen": finished.process.stdout + finished.process.stderr}
    assert {
        name: text[text.find("canary") - 40 :][:80] for name, text in texts.items() if "canary" in text
    } == {}
    assert json.loads(texts["results.json"])["scenarios"]["folder"]["env"] == {"OWN": "***", "MODE": "fast"}
    resumed = matrix("run", "--resume", "--out", finished.folder)
    assert resumed.returncode == 2 and "give it again" in resumed.stderr


@pytest.mark.slow
def test_a_secret_that_is_a_common_word_changes_no_verdict(tmp_path):
    words = {"A_PASSWORD": "scalar", "B_TOKEN": "float32", "C_KEY": "gloo", "D_SECRET": "reproduced"}
    code = f"assert torch.__version__.startswith('{OLD_TORCH}'), 'Invalid scalar type'"
    write_scenario(tmp_path, "s", code, error={"message": "Invalid scalar type"}, params={"dtype": "float32"})
    (tmp_path / "waivers.yaml").write_text(
        "{scenario: s, params: {dtype: float32}, backend: gloo, reason: r}"
    )
    arguments = ["s", "--from", OLD_TORCH, "--to", TORCH, "--waivers", "waivers.yaml"]
    finished = run(
        tmp_path / "run", *arguments, command="qualify", torch=None, cwd=tmp_path, env=words, ray=False
    )
    cell = finished.cell("s", torch=TORCH, backend="gloo", params={"dtype": "float32"})
    assert (cell["verdict"], cell["cause"]["message"]) == ("reproduced", "Invalid *** type")
    assert finished.process.returncode == 0 and "Waived" in finished.process.stdout


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("NCCL_DEBUG_SUBSYS", "INIT,COLL", True),
        ("NCCL_AUTH_TOKEN", "plainword", False),
        ("MODE", "fast", True),
        ("NVARCH", "x86_64", True),  # NVIDIA's images set it, and it is in every C++ stack
        ("NV_API_KEY", "x86_64", False),
        ("RAY_AUTH_MODE", "token", True),
        ("RAY_AUTH_MODE", "xK9-2fq7", False),
        ("PROXY_AUTH", "token", False),
        ("DTYPE", "bfloat16", True),
        ("STEPS", "100000", True),
        ("DEVICE", "{device}:{local_rank}", True),
        ("OUTPUT", "/tmp/not-there-yet", True),
        ("TOKENIZERS_PARALLELISM", "false", True),
        ("TOKEN_FILE", "/etc/passwd", True),
        ("TOKEN", "/tmp/not-there", False),
        ("DB_PW", "12345678", False),
        ("WEBHOOK", "https://host.invalid/T0/B1", False),
        ("ANYTHING", "/xK9", False),
    ],
)
@pytest.mark.quick
def test_only_what_is_known_to_be_harmless_is_kept(name, value, kept):
    assert storable({name: value}) == {name: value if kept else "***"}


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.text("/\\\n'\" é$%+=ab", max_size=6), min_size=2, max_size=2))
@pytest.mark.quick
def test_a_secret_is_hidden_however_python_prints_it(ends):
    value = "canary7".join(ends)
    redact = Redactor({"API_KEY": value})
    for printed in (value, repr(value), repr({"k": value.encode()}), json.dumps(value), shlex.quote(value)):
        assert "canary" not in redact(printed), printed


RANDOM = "9fQ2xk7Lm4canaryZ81b"
PRINTS_ITS_SETTINGS = """
import local_settings
print(sys.argv, *sys.argv, local_settings.DB_PASSWORD, flush=True)
print(*(line.partition("=")[2] for line in open(".env")), flush=True)
print(open("conf/app.yaml").read().split()[-1], flush=True)
print({"api_key": "31yranac"[::-1]}, "sorted by loss with gpt2 in 512 steps", flush=True)
raise ValueError(" ".join([*sys.argv[1:], local_settings.DB_PASSWORD]))
"""
SETTINGS = {
    "local_settings.py": "DB_PASSWORD = 'canary20'\nNOTHING_SUSPECT = 'canary21'",
    ".env": "export WANDB=canary22\nOTHER='canary23 #4'\n",
    "conf/app.yaml": "db:\n  password: canary24\n",
    ".gitignore": "local_settings.py\n.env\n",
}
ARGUMENTS = "--wandb-key canary25 --aws-secret-access-key=canary26 --db-pass canary27".split()
ARGUMENTS += "logger.wandb.api_key=canary28 --sort-key loss --tokenizer gpt2 --max-tokens 512".split()


@pytest.mark.slow
def test_no_secret_of_an_argument_or_a_file_is_in_any_output(tmp_path, capsys):
    write_files(tmp_path / "bare", SETTINGS | {"bare.py": PRELUDE + PRINTS_ITS_SETTINGS})
    write_files(tmp_path / "folder", SETTINGS)
    write_scenario(tmp_path, "folder", PRINTS_ITS_SETTINGS, args=ARGUMENTS)
    job = write_files(tmp_path / "job", SETTINGS)
    keys = {"project": ".", "link": [".env", "local_settings.py"], "params": {"k": ["canary29", "canary30"]}}
    write_scenario(tmp_path, "job", PRINTS_ITS_SETTINGS, args=["--hf-token", "{k}"], **keys)
    axes = ["--torch", TORCH, "--backend", "gloo", "--world-size", 1, "--out", (out := tmp_path / "run")]
    told = matrix(
        "--verbose", "run", *axes, "bare.py", "../folder", job, "--", *ARGUMENTS, cwd=tmp_path / "bare"
    )
    cells = json.loads((out / "results.json").read_text())["cells"]
    assert [cell["cause"]["exception"] for cell in cells] == ["ValueError"] * 4
    texts = {path: path.read_text() for path in out.rglob("*") if path.is_file()}
    assert "sorted by loss with gpt2 in 512 steps" in texts[out / cells[0]["attempts"][0]["ranks"][0]["log"]]
    (formats,) = [each.type.choices for each in report_command.params if "--format" in each.opts]
    for form in formats:
        invoke(["report", str(out), "--format", form])
        texts[form] = "".join(capsys.readouterr())
    texts["screen"] = told.stdout + told.stderr
    assert {
        name: text[text.find("canary") - 40 :][:80] for name, text in texts.items() if "canary" in text
    } == {}


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A folder with a script, for a user whose git has no settings."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    files = {
        "train.py": "import helper, local_settings, conf",
        "helper.py": "SHARED = 1",
        "conf/db.py": "A = 1",
    }
    monkeypatch.chdir(write_files(tmp_path / "top" / "work", files | {"local_settings.py": "A = 'canary'"}))
    return tmp_path / "top" / "work"


KINDS = {
    "bare": {"scenarios": ("train.py",)},
    "folder": {"scenarios": (".",)},
    "job": {"scenarios": ("train.py",), "project": "."},
}


def planned(kind="bare", **options):
    if kind == "folder":
        keys = {"title": "t", "script": "train.py", "args": options.pop("args", [])}
        write_files(".", {"scenario.yaml": json.dumps(keys)})
    axes = {"torch": (TORCH,), "backends": ("gloo",), "world_sizes": ("2",)}
    return make_plan(dict(**axes, **KINDS.get(kind, {}) | options), online=False)


def stored(plan):
    redactor = redactor_for(plan)
    everything = [describe_run("run", plan, RunInfo()), *map(records.blank_result, plan.cells)]
    return [masked(each.model_dump(mode="json"), redactor) for each in everything]


@pytest.mark.parametrize(
    "command",
    [
        "chmod 600 local_settings.py",
        "chmod 640 local_settings.py",
        "echo 'local_*' >.gitignore",
        "echo work/local_settings.py >../.gitignore",
        "git init -q .. && echo /work/local_settings.py >../.git/info/exclude",
        "git init -q --separate-git-dir ../git && echo local_settings.py >../git/info/exclude",
        "mkdir -p ~/.config/git && echo local_settings.py >~/.config/git/ignore",
        "git init -q && git config core.excludesFile ../mine && echo local_settings.py >../mine",
        "mkdir ~ && git config --global core.excludesFile '~/mine' && echo local_settings.py >~/mine",
        "mv local_settings.py conf && sed -i 's/local_settings, //' train.py && chmod 700 conf",
        "mv local_settings.py conf && sed -i 's/local_settings, //' train.py && echo conf/ >.gitignore",
        "mkdir ../own && mv local_settings.py ../own && ln -s ../own/*.py . && echo own >../.gitignore",
    ],
)
@pytest.mark.quick
def test_the_text_of_an_ignored_or_private_file_is_never_stored(here, command):
    subprocess.run(["bash", "-c", command], check=True)
    for kind in KINDS:
        link = {"link": ("local_settings.py",)} if kind == "job" and "ln -s" in command else {}
        text = json.dumps(stored(planned(kind, **link)))
        assert "canary" not in text and "SHARED = 1" in text, kind


@pytest.mark.quick
def test_the_catalogue_is_stored_as_it_is_under_any_umask(monkeypatch):
    monkeypatch.setattr("matrix.spec.privacy._others_may_read", lambda folder, name: False)
    monkeypatch.setattr(os, "environ", {"PATH": os.defpath})
    plan = planned(None, scenarios=("*",))
    info, *cells = stored(plan)
    assert info["scenarios"] == describe_run("run", plan, RunInfo()).model_dump(mode="json")["scenarios"]
    assert any(any(each["beside"].values()) for each in info["scenarios"].values())
    assert [cell["params"] for cell in cells] == [cell.params for cell in plan.cells]


@pytest.mark.parametrize(
    "keys, mode",
    [
        ("--env MODE=fast -- --sort-key loss", 0o644),
        ("--env HF_TOKEN=canary40", 0o600),
        ("-- --db-pass canary41", 0o600),
    ],
)
@pytest.mark.quick
def test_a_new_scenario_exposes_nothing(here, monkeypatch, request, keys, mode):
    write_files(here, {".gitignore": "local_*\n*.pem", "conf/a [1].pem": ""})
    modes = {"local_settings.py": 0o600, "helper.py": 0o644, "conf": 0o700, "train.py": 0o755}
    for name, each in modes.items():
        (here / name).chmod(each)
    earlier = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(earlier))
    monkeypatch.setattr(
        "pathlib.Path.chmod", lambda *_: None
    )  # so these are the modes that they are made with
    assert invoke(["new", "train.py", "--out", str(new := here.parent / "new"), *keys.split()]) == 0
    modes["scenario.yaml"] = mode
    assert {name: (new / name).stat().st_mode & 0o777 for name in modes} == modes
    added = subprocess.check_output(
        "git init -q && git ls-files -o --exclude-standard", shell=True, cwd=new, text=True
    )
    assert set(added.split()) == {
        ".gitignore",
        "conf/db.py",
        "helper.py",
        "train.py",
        *["scenario.yaml"] * (mode == 0o644),
    }


@pytest.mark.parametrize(
    "arguments",
    [
        "--wandb-key canary42",
        "--aws-secret-access-key=canary/x+y",
        "--db-pass canary",
        "--db_password 'a canary b'",
        "--hfToken canary",
        "--clientSecret -canary",
        "logger.wandb.api_key=canary",
        "++logger.wandb.api_key=\"'canary'\"",
        "+db.pw=canary",
        "DB.PASSWORD canary",
        "--set=db.password=canary",
        "--options lr=1,apikey=canary,x=2",
        """--config '{"db": {"authToken": "canary"}}'""",
        "--then 'upload --token canary'",
        "--header 'Authorization: Bearer canary42'",
        "hf_" + "canaryAB" * 4,
    ],
)
@pytest.mark.quick
def test_a_secret_argument_is_hidden_in_every_kind_of_scenario(here, arguments):
    (here / "local_settings.py").write_text("")
    words = tuple(shlex.split(arguments))
    plans = [planned(kind, args=words) for kind in KINDS]
    for plan in [*plans, planned(None, shell_command=f"python train.py {arguments}; echo done")]:
        assert "canary" not in json.dumps(stored(plan)) + redactor_for(plan)(" ".join(words))


@pytest.mark.quick
def test_everyday_arguments_and_output_are_left_alone(here):
    text = """--max-tokens 4096 --tokenizer gpt2 --sort-key loss --monitor-key val/loss --eos-token '</s>'
    --pad-token [PAD] --weights-key model.layers.0.weight --num-passes 1000 --key-dim 1024 --keyword cats-v2
    --token-file data/token.txt --hf-token $HF_TOKEN --use-auth-token train.py --pin-memory true
    MAX_TOKENS=8192 data.label_key=class-name --author someone-else --bypass cache
    --password-file /etc/passwd"""
    log = """Missing key: model.layers.10.mlp.weight; KeyError: 'Qwen2ForCausalLM'; next token: hello
    tokens_per_second: 123456.7, time_per_token=0.0123, token: 50256, key: '0/default_pg/0//cpu//0'
    connect(password=password, api_key=args.api_key, token=os.environ["HF_TOKEN"]) the password is wrong
    no kernel for dispatch key: CompositeImplicitAutograd
    PASS: test_all_reduce, api_key: None, ['password', 'username'],
    the task-scheduler-with-a-very-long-name-2"""
    redact = redactor_for(planned(args=tuple(shlex.split(text))))
    assert (redact(text), redact(log)) == (text, log)


@pytest.mark.parametrize(
    "param, arguments", [("db_pass", "--x={db_pass}"), ("k", "--wandb-key {k}"), ("k", "api_key=a{k}")]
)
@pytest.mark.quick
def test_cells_that_differ_only_in_a_secret_stay_apart_and_can_be_waived(here, param, arguments):
    (here / "local_settings.py").write_text("")
    plan = planned(param=(f"{param}=canary43,{RANDOM}",), args=tuple(arguments.split()))
    info, *cells = stored(plan)
    assert "canary" not in json.dumps([info, cells])
    assert [cell["id"] for cell in cells] == [cell.id for cell in plan.cells]
    waiver = Waiver(scenario="train", reason="r", params={param: "canary43"})
    selector = waiver.selector([cell["params"] for cell in cells])
    assert [selector.covers(CellResult(**cell).place) for cell in cells] == [True, False]


@pytest.mark.parametrize(
    "name, text",
    [
        (".env", 'A="canary50"  # a comment'),
        (".env.local", "A=ca\nB=${A}nary50"),
        ("prod.env", 'A="first line\ncanary50"'),
        (".envrc", "use nix\nexport A=canary50"),
        ("../.env", "A=canary50"),
        ("local_settings.py", "DATABASES = {'default': {'PASSWORD': 'canary50'}}"),
        ("train.py", "os.environ['WANDB_API_KEY'] = 'canary50'"),
        ("train.py", "API_KEY: str = 'canary50'"),
        ("train.py", "os.getenv('DB_PASSWORD', 'canary50')"),
        ("train.py", "parser.add_argument('--hf-token', type=str, default='canary50')"),
        ("train.py", "os.system('DB_PASS=canary50 ./upload')"),
        ("conf/a.yaml", "wandb_key: canary50 # mine"),
        ("conf/a.json", '{"clientSecret":"canary50"}'),
        ("a.toml", '[db]\npassword = "canary50"'),
        ("a.ini", "[db]\ndb_pass = canary50"),
    ],
)
@pytest.mark.quick
def test_a_secret_in_a_file_is_hidden_wherever_it_is_printed(here, capsys, name, text):
    write_files(here, {name: text})
    for kind, ignored in [*((kind, "") for kind in KINDS), ("job", "*env*\nconf\na.*\nlocal_*")]:
        (here / ".gitignore").write_text(ignored)
        assert redactor_for(planned(kind))("I use canary50.") == "I use ***.", kind
    assert capsys.readouterr().err == ""


@pytest.mark.quick
def test_a_linked_file_of_settings_is_read(here):
    write_files(here.parent, {"elsewhere/.env": "A=canary51", "elsewhere/db.yaml": "password: a canary52 b"})
    (here / "deploy").symlink_to(here.parent / "elsewhere")
    assert redactor_for(planned("job", link=("deploy",)))("canary51, a canary52 b") == "***, ***"


@pytest.mark.parametrize(
    "printed",
    [
        "[rank0]: api_key: canary",
        "Namespace(lr=0.1, db_password='a canary', seed=1)",
        json.dumps(json.dumps({"accessToken": "canary"})),
        "  wandb_api_key ........ canary",
        "['--hf-token', 'canary60']",
        f"login(key={RANDOM!r}) and later {RANDOM}",
        f"Authorization: Bearer {RANDOM}",
        "ghp_" + "canary" * 6,
        "sk-proj-" + RANDOM * 2,
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.canary",
        "-----BEGIN RSA PRIVATE KEY-----\ncanary\n-----END RSA PRIVATE KEY-----",
    ],
)
@pytest.mark.quick
def test_a_secret_that_shows_only_in_the_output_is_hidden(printed):
    assert "canary" not in Redactor()(printed)


@pytest.mark.quick
def test_a_stored_script_still_runs():
    code = "token = next_word\nlogin(password=given, api_key=keys[0])\nsecret = 1234 + a\nPASSWORD = '{}'"
    assert Redactor().code(code.format("abcd")) == code.format("***")


@pytest.mark.parametrize(
    "piece", ["key", "password=", "token: '", "key ", "sk-", "eyJ", "PRIVATE KEY-----", "a"]
)
@pytest.mark.quick
def test_a_flood_is_searched_in_linear_time(piece):
    redact = Redactor({f"KEY_{number}": f"{number}-{RANDOM}" for number in range(300)})
    began = time.process_time()
    redact(piece * (300_000 // len(piece)))
    assert time.process_time() - began < 5
