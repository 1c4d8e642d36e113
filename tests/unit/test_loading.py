"""Scenario and config files: ordinary ones just work, bad ones get one clear message."""

import codecs
import string

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from matrix.core.errors import InputError
from matrix.spec import discovery, yamlfile
from matrix.spec.conditions import parse_condition, release_of
from matrix.spec.config import load_options
from matrix.spec.scenario import Definition, read_definitions
from matrix.spec.signature import split_pasted

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
SCENARIO = """\
title: Moyenne fausse à 2 rangs
requires:
  torch: 2.10
  backends: NCCL
  world_size: ">=2"
tags: fsdp, Regression
args: [--rank, {rank}]
env: {FLAG: no, EMPTY: }
error: "RuntimeError: boom"
variants:
  plain:
    role: control
    env: {OTHER: 1}
    requires: {world_size: 4}
    affects: []
"""


def read(tmp_path, content):
    path = tmp_path / "scenario.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_definitions(yamlfile.load(path))


@pytest.mark.parametrize(
    "saved",
    [
        SCENARIO.encode(),
        codecs.BOM_UTF8 + SCENARIO.replace("\n", "\r\n").encode(),
        SCENARIO.encode("utf-16"),
        SCENARIO.encode("cp1252"),
        f"---\n{SCENARIO}...\n".replace(" ", "\xa0").encode(),
        f"```yaml\n{SCENARIO}```\n".encode(),
        SCENARIO.replace('">=2"', "“>=2”").encode(),
    ],
)
def test_a_scenario_reads_the_same_however_it_is_saved(tmp_path, saved):
    rows = read(tmp_path, saved)
    base, variant = rows[None], rows["plain"]
    assert base.title == "Moyenne fausse à 2 rangs"
    assert base.requires.torch.holds((2, 10, 0)) and not base.requires.torch.holds((2, 1, 0))
    assert (base.requires.backends, base.tags, base.args) == (
        ("nccl",),
        ("fsdp", "regression"),
        ("--rank", "{rank}"),
    )
    assert (base.error[0].exception, base.error[0].message) == ("RuntimeError", "boom")
    assert variant.env == {"FLAG": "no", "EMPTY": "", "OTHER": "1"}
    assert variant.requires.backends == ("nccl",) and not variant.requires.world_size.holds(2)
    assert (base.affects, variant.affects) == (None, ())


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("tags: [a]", "title: is required"),
        ("title: t\ntimout: 3", ":2: unknown key 'timout'; did you mean 'timeout'?"),
        (
            "title: t\nvariants:\n  v:\n    requires:\n      backend: gloo",
            ":5: variants.v.requires: unknown key",
        ),
        ("title: t\ntitle: u", ":2: 'title' is given twice"),
        ("title: t\ntimeout: soon", ":2: timeout: should be a number, not 'soon'"),
        ("title: t\ntimeout: .nan", "timeout"),
        ("title: t\nrequires:\n  torch: >=2.4", ":3: not valid YAML"),
        ("title: t\nrequires:\n\ttorch: '2'", "spaces, not tabs"),
        ("title: t\nrequires: {torch: newest}", "'newest' is not a condition"),
        ("title: t\nrequires: {packages: [Torch==2.1]}", "never change torch"),
        ("title: t\nrequires: {packages: ['--index-url=x']}", "not a requirement"),
        ("title: t\nerror: {wrong_result: true}", "a signature needs"),
        ("title: t\nerror: {message: ''}", "is empty"),
        ("title: t\nerror: {pattern: '('}", "not a regular expression"),
        ("title: t\nerror: {signal: SIGABORT}", "not a signal"),
        ("title: t\nargs: ['{wold_size}']", "did you mean 'world_size'"),
        ("title: t\nparams: {a: [1]}\naffects: [{params: {a: 2}}]", "a=2"),
        ("title: !!python/name:os.system t", "tags"),
        ("title: t\n---\ntitle: u", "second YAML document"),
        ("- title", "mapping"),
        pytest.param("title: " + "[" * 30 + "]" * 30, "nested deeper", id="deep"),
        pytest.param("title: " + "[" * 100_000, "nest", id="deeper"),
        pytest.param(BOMB, "aliases expanded", id="aliases"),
        pytest.param("#" * (2 << 20), "limit of 1 MB", id="large"),
    ],
)
def test_bad_scenarios_name_file_place_and_cause(tmp_path, text, message):
    with pytest.raises(InputError) as refused:
        read(tmp_path, text)
    assert str(refused.value).startswith(str(tmp_path / "scenario.yaml")) and message in str(refused.value)


KEYS = st.sampled_from(
    [*Definition.model_fields, "torch", "message", "world_size", "packages", "spec", "label"]
)
VALUES = st.recursive(
    st.none()
    | st.sampled_from(["2.10", ">=2", "gloo", "true", "", "-1", "{rank}", "'"])
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_structure_loads_or_is_refused_as_input(tmp_path_factory, keys):
    folder = tmp_path_factory.getbasetemp()
    try:
        assert read(folder, yaml.safe_dump({"title": "t"} | keys))[None].title
    except InputError as error:
        assert str(error).startswith(str(folder))


@seeded
@given(st.integers(0, len(SCENARIO)), st.binary(max_size=3), st.integers(0, 3))
def test_any_damage_loads_or_is_refused_as_input(tmp_path_factory, position, inserted, removed):
    folder, raw = tmp_path_factory.getbasetemp(), SCENARIO.encode()
    try:
        assert read(folder, raw[:position] + inserted + raw[position + removed :])[None].title
    except InputError as error:
        assert str(error).startswith(str(folder))


@seeded
@given(
    st.text(string.ascii_letters + string.digits + ".+_", min_size=1).filter(lambda t: t.lower() != "null")
)
def test_an_unquoted_value_keeps_its_spelling(tmp_path_factory, text):
    assert read(tmp_path_factory.getbasetemp(), f"title: t\nenv:\n  V: {text}")[None].env == {"V": text}


@pytest.mark.parametrize(
    ("condition", "version", "holds"),
    [
        (">=2.7.1,<=2.8.0", "2.8.0+cu128", True),
        ("<=2.1.2", "2.1.2.post104", True),
        (">=2.9", "2.9.0.dev20250801", True),
        ("2.7", "2.7.1", True),
        ("2.5..2.10", "2.10.1", True),
        ("2.5..2.10", "2.11.0", False),
        (">2.7", "2.7.1", True),
        ("!=2.7.*", "2.7.1", False),
        ("2.5.1, 2.7.1", "2.7.1", True),
    ],
)
def test_conditions_match_on_major_minor_patch(condition, version, holds):
    assert parse_condition([condition], counts=False).holds(release_of(version)) is holds


@pytest.mark.parametrize(
    ("pasted", "keys"),
    [
        ("[rank1]: RuntimeError: a: b", {"exception": "RuntimeError", "message": "a: b"}),
        (
            "torch.distributed.DistBackendError: x",
            {"exception": "torch.distributed.DistBackendError", "message": "x"},
        ),
        ("AssertionError", {"exception": "AssertionError"}),
        ("Error: no such thing", {"message": "Error: no such thing"}),
        (
            "ProcessGroupGloo::allgather: invalid size",
            {"message": "ProcessGroupGloo::allgather: invalid size"},
        ),
    ],
)
def test_a_pasted_error_is_split(pasted, keys):
    assert split_pasted(pasted) == keys


def test_flags_win_but_keep_the_configs_definitions(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(
        "torch: [2.10, {label: mine, version: 2.7.1, env: {A: b}}]\nworld_sizes: 4, 2\n"
        "backends: [GLOO, {name: no-p2p, backend: nccl, env: {NCCL_P2P_DISABLE: 1}}]"
    )
    assert [entry.label for entry in load_options({"config": str(path)}).torch] == ["2.10", "mine"]
    config = load_options({"config": str(path), "torch": ["mine, 2.5"], "backends": ["no-p2p"]})
    assert [(entry.label, entry.env) for entry in config.torch] == [("mine", {"A": "b"}), ("2.5", {})]
    assert (config.backends[0].library, config.backends[0].tensors, config.world_sizes) == (
        "nccl",
        "cuda",
        (2, 4),
    )


def test_a_bare_script_takes_only_what_it_names(tmp_path):
    files = {"bug.py": "import helper\nopen('data.txt')", "helper.py": "from pkg import x", "pkg/x.py": ""}
    for name, text in (files | {"data.txt": "", "unrelated.py": "", "open.txt": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert set(discovery.bare_scenario(tmp_path / "bug.py").bundle.files) == {
        *files,
        "data.txt",
    }
