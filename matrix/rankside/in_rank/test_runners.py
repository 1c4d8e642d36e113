"""Hear how each test ended. A runner catches its tests' exceptions, and exits with only a number."""

from __future__ import annotations

from typing import Any

from ..messages import TestSeen
from . import exceptions, reporter
from .taps import listen


def watch_unittest(result: Any) -> None:
    for method in ("addError", "addFailure", "addSubTest"):
        listen(result.TestResult, method, _unittest_failed)
    listen(result.TestResult, "addSuccess", lambda *_, **__: reporter.report(TestSeen(passed=True)))
    for method in ("startTestRun", "startTest", "addSkip"):  # a skipped class starts no test
        listen(result.TestResult, method, lambda *_, **__: reporter.report(TestSeen(passed=False)))


def watch_pytest(runner: Any) -> None:
    # It is called once the report is final: an expected failure is no longer a failure by then.
    listen(runner, "check_interactive_exception", _pytest_ended)
    listen(runner, "collect_one_node", lambda *_, **__: reporter.report(TestSeen(passed=False)))


def _unittest_failed(*args: Any, **kwargs: Any) -> None:
    info = kwargs.get("err", args[-1])
    if isinstance(info, tuple) and isinstance(info[1], BaseException):
        exceptions.report(info[1], "test")


def _pytest_ended(call: Any, report: Any) -> None:
    reporter.report(TestSeen(passed=report.passed and call.when == "call"))
    if report.failed and call.excinfo is not None:
        exceptions.report(call.excinfo.value, "test")
