"""Tables of expected verdicts, as `matrix expect` writes them and as people save them."""

import random

import pytest
from builders import cell

from matrix.cli.expect import _lay_over
from matrix.core.errors import InputError
from matrix.judging.endings import table_of
from matrix.spec.expectations import Ending, Expectations, Row, as_text

TEXT = (
    "variant,backend,world_size,nodes,op,2.7.1,2.10.0\n,gloo,2,1,größe,refused,wrong\n,gloo,2,1,sum,,pass\n"
)
TABLE = {
    Row.of("", "gloo", 2, 1, {"op": "größe"}): {(2, 7, 1): Ending.REFUSED, (2, 10, 0): Ending.WRONG},
    Row.of("", "gloo", 2, 1, {"op": "sum"}): {(2, 10, 0): Ending.PASS},
}


def read(folder, data):
    (folder / "known.csv").write_bytes(data)
    return Expectations(folder / "known.csv").table


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace(",", ", ").replace("wrong", "Wrong").encode() + b"\n,,,,,,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, data) == TABLE
    assert as_text(TABLE) == TEXT


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT.replace(",", ";"), "known.csv:1: the first line must begin with"),
        (TEXT.replace("wrong", "wrnog"), "known.csv:2: 'wrnog' is none of"),
        (TEXT.replace("2.10.0", "2.1"), "'2.1' is neither a param nor a release"),
        (TEXT.replace(",,pass", ",pass"), "known.csv:3: this line has 6 fields"),
    ],
)
def test_a_damaged_table_is_refused_with_its_line(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text.encode())


def test_any_value_comes_back_and_none_is_a_formula(tmp_path):
    chance = random.Random(0)
    values = {"".join(chance.choices("=+-@',\"aé1", k=chance.randint(1, 5))) for _ in range(500)}
    table = {Row.of("v", "gloo", 2, 1, {"op": value}): {(2, 7, 1): Ending.PASS} for value in values}
    text = as_text(table)
    assert read(tmp_path, text.encode()) == table
    assert not any(f",1,{quote}{sign}" in text for sign in "=+-@" for quote in ("", '"'))


def test_a_check_that_now_skips_itself_loses_its_entry():
    table = table_of([cell("passed", params={"op": name}) for name in ("skips", "missed")])
    skips = cell("untested", params={"op": "skips"}, reason="skipped: all NaN", torch_version="2.7.1")
    _lay_over(table, [skips, cell("untested", params={"op": "missed"}, torch_version="2.7.1")])
    assert [row.params["op"] for row, endings in table.items() if endings] == ["missed"]


def test_only_what_a_release_was_seen_to_do_is_recorded():
    cells = [
        cell("passed", params={"op": "steady"}),
        cell("passed", params={"op": "varies"}),
        cell("unsupported", params={"op": "varies"}),
        cell("other-failure", params={"op": "odd"}),
        cell("untested", params={"op": "missed"}),
        cell("passed", params={"op": "nightly"}, torch="2.17.0.dev20261201"),
    ]
    assert {row.params["op"]: endings for row, endings in table_of(cells).items()} == {
        "steady": {(2, 7, 1): Ending.PASS},
        "varies": {(2, 7, 1): Ending.FLAKY},
    }
