"""Secrets reach neither the run folder nor the screen, and hiding them changes no verdict."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import OLD_TORCH, PRELUDE, TORCH, matrix, run, write_scenario

from matrix.redaction import Redactor, storable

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


def test_a_secret_that_is_a_common_word_changes_no_verdict(tmp_path):
    words = {"A_PASSWORD": "scalar", "B_TOKEN": "float32", "C_KEY": "gloo", "D_SECRET": "reproduced"}
    code = f"assert torch.__version__.startswith('{OLD_TORCH}'), 'Invalid scalar type'"
    write_scenario(tmp_path, "s", code, error={"message": "Invalid scalar type"}, params={"dtype": "float32"})
    (tmp_path / "waivers.yaml").write_text(
        "{scenario: s, params: {dtype: float32}, backend: gloo, reason: r}"
    )
    arguments = ["s", "--from", OLD_TORCH, "--to", TORCH, "--waivers", "waivers.yaml"]
    finished = run(tmp_path / "run", *arguments, command="qualify", torch=None, cwd=tmp_path, env=words)
    cell = finished.cell("s", torch=TORCH, backend="gloo", params={"dtype": "float32"})
    assert (cell["verdict"], cell["cause"]["message"]) == ("reproduced", "Invalid *** type")
    assert finished.process.returncode == 0 and "Waived" in finished.process.stdout


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("NCCL_DEBUG_SUBSYS", "INIT,COLL", True),
        ("NCCL_AUTH_TOKEN", "plainword", False),
        ("MODE", "fast", True),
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
