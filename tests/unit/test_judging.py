"""Properties of the judge, and of the search of a bisection."""

import itertools
from dataclasses import replace

import pytest
from builders import cell
from hypothesis import given, settings
from hypothesis import strategies as st

from matrix.core.observation import Failure, Group, Observation, Raised, RankObservation, StopReason
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import conclude
from matrix.judging.judge import Criteria, judge
from matrix.spec.signature import Signature
from matrix.store.results import Attempt
from matrix.supervision.in_driver.clock import Clock
from matrix.supervision.in_slot import crashes
from matrix.supervision.orders import Heartbeat
from matrix.upgrade import bisection

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
BUG, OTHER, ECHO = "the bug", "something else", "Connection closed by peer [127.0.0.1]:4242"
CRITERIA = Criteria("gloo", "cpu", 3, (Signature(message=BUG),))


def observe(fates, log="", backend="gloo", used_cuda=False):
    ranks = []
    for rank, (message, at) in enumerate(fates):
        chain = (Raised(("builtins.RuntimeError",), message or ""),)
        failures = (Failure(rank, "exception", at, message, chain=chain),) if message else ()
        groups = (Group(backend, 3, None, True, False),)
        ranks.append(RankObservation(rank, log, failures, groups, used_cuda=used_cuda))
    return Observation(tuple(ranks), StopReason.EXITED, 1.0, False, 60)


@seeded
@given(
    st.lists(st.tuples(st.sampled_from([None, BUG, OTHER, ECHO]), st.floats(0, 9)), min_size=3, max_size=3),
    st.sampled_from(["", f"RuntimeError: {BUG}"]),
)
def test_the_verdict_follows_what_was_raised_in_any_order_whatever_was_logged(fates, log):
    messages = {message for message, _ in fates} - {None}
    attempt = judge(CRITERIA, observe(fates, log))[0].attempt
    wanted = Verdict.REPRODUCED if BUG in messages else Verdict.OTHER_FAILURE if messages else Verdict.PASSED
    assert attempt.verdict is wanted
    assert [rank.outcome is None for rank in attempt.ranks] == [message is None for message, _ in fates]
    if messages:
        assert fates[attempt.cause.rank][0] == attempt.cause.message
        assert (attempt.cause.message == ECHO) == (messages == {ECHO})


@pytest.mark.parametrize(
    ("initialised", "column", "used_cuda", "verdict"),
    [
        (None, ("gloo", "cpu"), False, Verdict.PASSED),
        ("cpu:gloo,cuda:nccl", ("gloo", "cpu"), False, Verdict.PASSED),
        ("cpu:gloo,cuda:nccl", ("nccl", "cuda"), True, Verdict.PASSED),
        ("cpu:gloo,cuda:nccl", ("gloo", "cuda"), True, Verdict.NOT_APPLICABLE),
        ("gloo", ("nccl", "cuda"), True, Verdict.NOT_APPLICABLE),
        ("gloo", ("gloo", "cuda"), False, Verdict.NOT_APPLICABLE),
        ("nccl", ("nccl", "cuda"), False, Verdict.PASSED),  # a barrier alone does not show in torch.cuda
        ("cpu:gloo,cuda:nccl", ("nccl", "cuda"), False, Verdict.NOT_APPLICABLE),
    ],
)
def test_a_result_is_credited_only_to_the_column_that_ran(initialised, column, used_cuda, verdict):
    seen = observe([(None, 0)] * 3, backend=initialised, used_cuda=used_cuda)
    assert judge(Criteria(*column, 3), seen)[0].attempt.verdict is verdict


def test_gloo_is_not_credited_with_what_a_mesh_sent_over_nccl():
    seen = observe([(None, 0)] * 3, used_cuda=True)
    ranks = tuple(replace(rank, subgroup_backends=("nccl",)) for rank in seen.ranks)
    criteria = Criteria("gloo", "cuda", 3)
    assert judge(criteria, seen)[0].attempt.verdict is Verdict.PASSED
    assert judge(criteria, replace(seen, ranks=ranks))[0].attempt.verdict is Verdict.NOT_APPLICABLE


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from([v for v in Verdict if v.ran and v != "flaky"]), st.booleans()), min_size=1
    )
)
def test_a_cell_passes_only_if_every_attempt_did(attempts):
    concluded = conclude(
        cell("untested"), [Attempt(verdict=v, seconds=0, fresh=fresh) for v, fresh in attempts]
    )
    assert (concluded.verdict is Verdict.PASSED) == all(verdict is Verdict.PASSED for verdict, _ in attempts)
    assert len(concluded.attempts) == len(attempts)


def test_time_spent_waiting_for_a_core_is_not_charged():
    def seconds_until_stopped(starved):
        clock, heartbeat = Clock(4), Heartbeat(False, False, False, 1 - starved, starved, ())
        return next(
            n for n in itertools.count(1) if clock.tick(1, [heartbeat], failed=False, wrong_group=False)
        )

    assert (seconds_until_stopped(0), seconds_until_stopped(0.75)) == (4, 16)


def test_the_oom_killer_is_named():
    death = crashes.death(-9, rank=0, at=0, phase="body", origin="main", log="", oom=True)
    assert death.signal == "SIGKILL" and "OOM killer" in death.message


@seeded
@given(st.lists(st.sampled_from([True, False, None]), min_size=2, max_size=16))
def test_a_bisection_reports_only_true_neighbours_and_misses_no_change_between_its_ends(truth):
    readings = {}
    while (position := bisection.next_to_try(readings, len(truth))) is not None:
        assert position not in readings
        readings[position] = truth[position]
    found = bisection.boundaries(readings)
    assert set(found) <= set(bisection.boundaries(dict(enumerate(truth))))
    judged = [reading for reading in truth if reading is not None]
    assert found or not judged or judged[0] == judged[-1]


@pytest.mark.parametrize(
    "after",
    [
        "[rank1]: Traceback (most recent call last):\n[rank1]: RuntimeError: Connection reset by peer",
        "W1231 16:49:35.822000 12005 api.py:900] Sending process 12050 closing signal SIGTERM",
    ],
)
def test_an_aborts_text_ends_where_a_peer_or_the_launcher_speaks(after):
    log = f"terminate called after throwing an instance of 'Error'\n  what():  sizes\ndiffer\n{after}\n"
    death = crashes.death(-6, rank=0, at=0, phase="body", origin="main", log=log, oom=False)
    assert death.message == "sizes\ndiffer"
