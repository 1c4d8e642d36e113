"""Many cells in one process group get the verdicts that each would get alone."""

import json
from collections import Counter

import pytest
from support import NEW_TORCH, REPOSITORY, TORCH, matrix, qualified, run, write_scenario

RANKS = {"ranks.py": (REPOSITORY / "scenarios/sweep-p2p/ranks.py").read_text()}
IMPORTS = "import os, signal, sys, time\nimport ranks, torch\nimport torch.distributed as dist\n"
KEYS = {
    "args": ["{act}"],
    "share_group": True,
    "timeout": 4,
    "error": [{"message": "wrong answer:", "wrong_result": True}, {"signal": "SIGSEGV"}, {"hang": True}],
    "unsupported": [{"exception": "NotImplementedError"}],
}
ACTS = """
def check():
    act, total = sys.argv[1], torch.ones(2)
    print("pid", os.getpid(), "does", act)
    if act == "spoil":
        torch.set_default_dtype(torch.float64)
    if act == "refuse":
        raise NotImplementedError("not that")
    if act == "skip":
        raise ranks.Skipped("not here")
    if dist.get_rank() == 1:
        if act == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if act == "hang":
            time.sleep(1000)
        if act == "lopsided":
            raise KeyError("only here")
    dist.all_reduce(total)
    is_wrong = act == "wrong" or (act == "victim" and total.dtype != torch.float32) or total[0] != 2
    return ["it is off"] * bool(is_wrong)

ranks.run(check)
"""
VERDICTS = {
    "a": "passed",
    "refuse": "unsupported",
    "b": "passed",
    "wrong": "reproduced",
    "crash": "reproduced",
    "c": "passed",
    "hang": "reproduced",
    "d": "passed",
    "lopsided": "other-failure",
    "e": "passed",
    "skip": "untested",
    "spoil": "passed",
    "victim": "passed",
}
LISTS = """
IS_NEW = torch.__version__.startswith("NEW")
asked = ranks.asked("list")
if asked:
    acts = ["both", "also", "turns", "new" if IS_NEW else "old"] + ["deeper"] * asked["deep"]
    ranks.report(checks=[{"act": act} for act in acts])
else:
    ranks.run(lambda: ["it is off"] * (IS_NEW and sys.argv[1] in ("turns", "new")))
""".replace('"NEW"', repr(NEW_TORCH))


def scenario(parent, code, **keys):
    return write_scenario(parent, "acts", code, IMPORTS, RANKS, **KEYS | keys)


def by_act(finished, torch=TORCH):
    return {cell["params"].get("act"): cell for cell in finished.cells if cell["torch"] == torch}


@pytest.fixture(scope="module")
def acts(tmp_path_factory):
    return scenario(tmp_path_factory.mktemp("acts"), ACTS, params={"act": list(VERDICTS)})


@pytest.fixture(scope="module")
def shared(acts):
    return run(acts.parent / "shared", acts)


@pytest.mark.slow
def test_each_check_gets_the_verdict_and_the_id_that_it_has_alone(acts, shared):
    alone = by_act(run(acts.parent / "alone", acts, "--isolate"))
    cells = by_act(shared)
    assert {act: cell["verdict"] for act, cell in cells.items()} == VERDICTS
    assert {act: cell["id"] for act, cell in cells.items()} == {act: c["id"] for act, c in alone.items()}
    assert [act for act in VERDICTS if alone[act]["verdict"] != VERDICTS[act]] == []
    assert not any(attempt.get("shared") for cell in alone.values() for attempt in cell["attempts"])


@pytest.mark.slow
def test_ranks_are_reused_until_a_check_breaks_their_group(shared):
    logs = {act: shared.log(by_act(shared)[act]).split() for act in ("a", "refuse", "b", "c", "d", "e")}
    assert all(words[2:4] == ["does", act] for act, words in logs.items())
    assert list(Counter(words[1] for words in logs.values()).values()) == [3, 1, 1, 1]


@pytest.mark.slow
def test_what_fails_is_confirmed_alone(shared):
    for act in ("wrong", "crash", "hang", "lopsided"):
        assert not any(attempt.get("shared") for attempt in by_act(shared)[act]["attempts"]), act
    assert by_act(shared)["crash"]["cause"]["signal"] == "SIGSEGV"


@pytest.mark.slow
def test_a_check_is_not_blamed_for_its_neighbour(shared):
    (note,) = by_act(shared)["victim"]["notes"]
    assert "after other checks in one group" in note and "It was passed alone" in note


@pytest.mark.slow
def test_recorded_verdicts_are_expected_and_spare_a_confirmation(tmp_path):
    keys = {"params": {"act": ["a", "refuse", "wrong", "lopsided"]}, "expectations": "known.csv"}
    folder = scenario(tmp_path, ACTS, **keys)
    (folder / "known.csv").touch()
    recorded = matrix("expect", run(tmp_path / "first", folder, ray=False).folder)
    assert "3 new" in " ".join(recorded.stdout.split()) and "other-failure" in recorded.stdout
    assert (folder / "known.csv").read_text().splitlines() == [
        f"variant,backend,world_size,nodes,act,{TORCH}",
        ",gloo,2,1,a,pass",
        ",gloo,2,1,refuse,refused",
        ",gloo,2,1,wrong,wrong",
    ]

    again = run(tmp_path / "again", folder, "--param", "act=a,refuse,wrong", ray=False)
    assert [cell["expected"] for cell in again.cells] == ["passed", "unsupported", "reproduced"]
    assert again.process.returncode == 0 and by_act(again)["wrong"]["attempts"][0]["shared"]

    (tmp_path / "config.yaml").write_text("backends: [{name: other, backend: gloo}]")
    other = ["--config", tmp_path / "config.yaml", "--param", "act=a,wrong"]
    wrong = by_act(run(tmp_path / "other", folder, *other, backend="other", ray=False))["wrong"]
    assert wrong["expected"] is None and wrong["attempts"][0]["shared"]

    (folder / "known.csv").write_text((folder / "known.csv").read_text().replace("a,pass", "a,wrong"))
    contradicted = run(tmp_path / "contradicted", folder, "--param", "act=a,refuse", ray=False)
    assert contradicted.process.returncode == 1
    assert not any(attempt.get("shared") for attempt in by_act(contradicted)["a"]["attempts"])


@pytest.mark.slow
def test_a_recorded_crash_runs_alone_and_leaves_the_group_to_the_others(tmp_path):
    folder = scenario(tmp_path, ACTS, params={"act": ["a", "crash", "b"]}, expectations="known.csv")
    (folder / "known.csv").write_text(
        f"variant,backend,world_size,nodes,act,{TORCH}\n,gloo,2,1,crash,crash\n"
    )
    finished = run(tmp_path / "run", folder, ray=False)
    cells = by_act(finished)
    assert cells["crash"]["cause"]["signal"] == "SIGSEGV" and finished.process.returncode == 0
    assert finished.log(cells["a"]).split()[1] == finished.log(cells["b"]).split()[1]  # one process


LEAVES_SOME_OUT = """
def check():
    act = sys.argv[1]
    print("pid", os.getpid())
    if act == "in-a-subgroup":
        if dist.get_rank() == 0:
            return ranks.ABSENT
        ranks.store().wait(["said/0"])  # or a busy machine would end the group
    if act == "after-a-message":
        ranks.note_a_message_sent()
    if act in ("in-a-subgroup", "after-a-message"):
        raise NotImplementedError("not that")
    return []

ranks.run(check)
"""


def test_a_refusal_ends_the_group_if_a_message_is_under_way_but_not_for_an_absent_rank(tmp_path):
    acts = ["a", "in-a-subgroup", "b", "after-a-message", "c"]
    finished = run(tmp_path / "run", scenario(tmp_path, LEAVES_SOME_OUT, params={"act": acts}), ray=False)
    cells = by_act(finished)
    assert [cells[act]["verdict"] for act in acts] == ["passed", "unsupported"] * 2 + ["passed"]
    a, b, c = (finished.log(cells[act]).split()[1] for act in "abc")
    assert a == b != c


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return scenario(tmp_path_factory.mktemp("lists"), LISTS, listed_params=["act"], group_by="act")


def test_only_checks_that_both_sides_list_are_compared(lists):
    finished, qualification = qualified(lists.parent / "qualified", lists)
    (change,) = qualification["changes"]
    assert (change["params"], change["effect"]) == ({"act": "turns"}, "no-go")
    assert qualification["only_on_target"] == [by_act(finished, NEW_TORCH)["new"]["id"]]
    assert "2 checks of acts that only one side lists" in qualification["not_covered"]
    assert any("only the target lists (new)" in warning for warning in qualification["warnings"])
    assert "acts: turns" in finished.process.stdout
    for torch in (TORCH, NEW_TORCH):
        assert not by_act(finished, torch)["turns"]["attempts"][0].get("shared")

    compared = matrix("compare", finished.folder, finished.folder, "--from", TORCH, "--to", NEW_TORCH,
                      "--out", lists.parent / "compared")  # fmt: skip
    assert compared.returncode == 1
    assert json.loads((lists.parent / "compared/qualification.json").read_text())["changes"] == [change]


@pytest.mark.slow
def test_a_resumed_run_can_go_deeper(lists):
    first = by_act(run(lists.parent / "resumed", lists, ray=False))
    assert set(first) - {None} == {"both", "also", "turns", "old"}
    deeper = by_act(run(lists.parent / "resumed", "--resume", "--deep", ray=False))
    assert set(deeper) == {*first, "deeper"} and {cell["verdict"] for cell in deeper.values()} == {"passed"}


@pytest.mark.slow
def test_a_value_that_the_script_does_not_list_is_not_a_pass(lists):
    finished = run(lists.parent / "mistyped", lists, "--param", "act=turn", ray=False)
    (cell,) = finished.cells
    assert cell["verdict"] == "untested" and "did you mean 'turns'" in cell["reason"]
    assert finished.process.returncode == 3
