"""One cause is one entry that ends with its next step, in every form of the answer."""

from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest
from builders import cell, qualify, run_of

from matrix.reports import html_page, junit, markdown, terminal
from matrix.store.decisions import RootCause
from matrix.upgrade.sides import Side

OLD, NEW = "2.7.1", "2.10.0"
NOWHERE = Path("/nonexistent")


def cause(number, **keys):
    defaults = {
        "scenario": "train",
        "kind": "behaviour",
        "phase": "backward",
        "step": 1,
        "rank": 0,
        "call": "fully_shard",
        "at": f"train.py:{number}",
        "summary": f"Gradients are halved{', and by a lot' * 8}, says summary {number}.",
        "evidence": ["Both sides were run again."],
        "known": "sums-gradients",
        "source": "https://example.org/1",
        "next_step": f"Double the rate{', and do it soon' * 8}, says step {number}.",
        "effect": "no-go",
    }
    return RootCause(**defaults | keys)


def explained(*causes):
    """Each blocking cause has a change from each of two questions, in cells of their own that pass."""
    sizes = range(1, 2 * len(causes) + 1)
    run = run_of(*(cell("passed", "train", torch, world_size=n) for torch in (OLD, NEW) for n in sizes))
    failing = run_of(cell("passed", "train", OLD), cell("reproduced", "train", NEW))
    (model,) = qualify(Side(failing, OLD), Side(failing, NEW)).changes
    changes = [
        model.model_copy(
            update={
                "question": question,
                "metric": metric,
                "detail": f"{metric} first differs at step 1",
                "cause": place,
                "to": model.from_.model_copy(update={"id": f"train-{NEW}-gloo-{2 * place + at + 1}"}),
            }
        )
        for place, each in enumerate(causes)
        for at, (question, metric) in enumerate([("training", "training.grad_norm"), ("metrics", "loss")])
        if each.effect != "go"
    ]
    update = {"changes": changes, "causes": list(causes), "decision": "no-go" if changes else "go"}
    return run, qualify(Side(run, OLD), Side(run, NEW)).model_copy(update=update)


def in_the_terminal(run, qualification, folder=None):
    return terminal.render(qualification, Side(run, NEW))


@pytest.mark.parametrize("render", [in_the_terminal, markdown.render, html_page.render])
def test_the_cause_leads_and_its_one_entry_ends_with_the_next_step(render):
    text = " ".join(render(*explained(cause(19)), NOWHERE).partition('<main id="explorer"')[0].split())
    told = ["says summary 19.", "Not covered", "train.py:19", "first differs", "It also changes loss"]
    told += ["run again", "sums-gradients", "https://example.org/1", "says step 19."]
    assert sorted(told, key=text.index) == told
    assert text.count("says summary") == text.count("first differs") == 1 and "is worse in" not in text


def test_junit_has_one_failure_for_one_cause():
    (failure,) = fromstring(junit.render(*explained(cause(19)), NOWHERE)).iter("failure")
    assert failure.get("message").endswith("says summary 19.")
    assert " ".join(failure.text.split()).endswith("says step 19. --remedy looks for a cure.")


@pytest.mark.parametrize("count", [2, 3, 6, 40])
def test_a_blocker_is_told_whole_or_only_named(count):
    text = in_the_terminal(*explained(*map(cause, range(count))))
    assert text.count("\n") < terminal.SCREEN_LINES
    text = " ".join(text.split())
    assert text.count("Gradients are") == text.count("says summary") == text.count("says step") >= 2
    assert "Cause 2: Gradients" in text and (f"{count - 2} more cause" in text) == (count > 2)


def test_the_builds_give_way_to_the_evidence_for_a_cause():
    run, qualification = explained(cause(19))
    qualification.builds = ["a build"] * terminal.SCREEN_LINES
    assert "https://example.org/1" in in_the_terminal(run, qualification)
    assert "a build" in markdown.render(run, qualification, NOWHERE)


def test_a_go_tells_its_harmless_cause():
    text = in_the_terminal(*explained(cause(19, kind="rounding", effect="go")))
    assert "Nothing got worse" in text and "Harmless differences (1)" in text and "train.py:19" in text


def test_a_blocker_without_a_cause_has_a_next_step_too():
    run = run_of(cell("passed", torch=OLD), cell("reproduced", torch=NEW))
    run.cells[1].attempts[0].cause.kind = "output"  # which is no error, and so has no cause
    text = in_the_terminal(run, qualify(Side(run, OLD), Side(run, NEW)))
    assert "The target is worse in bug." in text and "Next: Adapt the job" in text
