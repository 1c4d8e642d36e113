"""The queue for a fixed port, which the cells of all runs on a machine share."""

import contextlib
import socket

import pytest

from matrix.supervision.in_slot.port_locks import PortLocks


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield held.getsockname()[1]


@pytest.fixture
def locks():
    with contextlib.ExitStack() as stack:
        yield lambda *names: [stack.enter_context(contextlib.closing(PortLocks(name))) for name in names]


def test_a_port_goes_to_whoever_asked_first_and_others_hear_who_has_it(port, locks):
    first, second, third = locks("first", "second", "third")
    assert [each.take(port) for each in (first, second, third)] == [None, "first", "first"]
    assert third.take(port + 70000) is None
    first.close()
    assert [each.take(port) for each in (third, second, third)] == ["second", None, "second"]
    second.close()
    assert third.take(port) is None


def test_those_that_share_cannot_pass_one_that_waits_to_be_alone(port, locks):
    one, other, alone, late = locks("one", "other", "alone", "late")
    assert (one.take(port, shared=True), other.take(port, shared=True)) == (None, None)
    assert (alone.take(port), late.take(port, shared=True)) == ("one", "alone")


def test_a_name_of_any_length_and_alphabet_still_locks(port, locks):
    first, second = locks("é\n/" * 99 + "train of process 7", "second")
    assert first.take(port) is None
    assert second.take(port).endswith("___train of process 7")
