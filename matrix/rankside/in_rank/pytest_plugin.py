"""Report each test as a check, in the lines that docs/scenarios.md describes. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json
import os
import re
import time
from typing import Any

import pytest

from . import exceptions

_PARAM = "test"
_SEPARATOR = re.compile(r"::|/|\[")
_NO_TESTS = 5


def pytest_addoption(parser: Any) -> None:
    """Take this plugin out of the variable. A pytest that a test starts is that test's own business."""
    others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)]
    if others:
        os.environ["PYTEST_PLUGINS"] = ",".join(others)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Any:
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    if getattr(config.option, "numprocesses", None):  # a crash or a hang must be one test's
        config.option.numprocesses, config.option.dist = 0, "no"
    config.pluginmanager.register(_CheckReporter())
    yield


def _with_all_around(node_id: str) -> set[str]:
    """Return the ids of it, its class, its file and its folders."""
    return {node_id, *(node_id[: found.start()] for found in _SEPARATOR.finditer(node_id))}


class _CheckReporter:
    def __init__(self) -> None:
        self._results = os.open(os.environ.pop("MATRIX_RESULTS"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        with open(os.environ.pop("MATRIX_CHECKS"), "rb") as file:
            selection = json.load(file)
        self._only = selection["only"].get(_PARAM)
        self._done = {params[_PARAM] for params in selection["done"]}
        self._ending: dict[str, Any] = {}
        self._raised: list[tuple[list[str], str]] = []
        self._any_ended = self._any_failed = False

    def _write(self, **line: Any) -> None:
        os.write(self._results, json.dumps({**line, "at": time.time()}).encode() + b"\n")

    def _is_wanted(self, node_id: str) -> bool:
        around = _with_all_around(node_id)
        related = self._only is None or self._only in around or node_id in _with_all_around(self._only)
        return related and not around & self._done

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed and report.nodeid and self._is_wanted(report.nodeid):
            errors = re.findall(r"^E +(\S.*)", report.longreprtext, re.M) or report.longreprtext.splitlines()
            self._raised = [(["CollectError"], f"collection error: {errors[-1] if errors else ''}")]
            self.pytest_runtest_logstart(report.nodeid)
            self.pytest_runtest_logreport(report)
            self.pytest_runtest_logfinish(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        config.hook.pytest_deselected(items=[item for item in items if not self._is_wanted(item.nodeid)])
        items[:] = [item for item in items if self._is_wanted(item.nodeid)]

    def pytest_collection_finish(self, session: Any) -> None:
        self._write(checks=[{_PARAM: item.nodeid} for item in session.items])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._ending, self._cpu_before = {}, time.process_time()
        self._write(start={_PARAM: nodeid})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Any:
        self._raised = exceptions.describe_chain(call.excinfo.value) if call.excinfo else []
        yield

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._ending["output"] = exceptions.shorten("\n".join(text for _, text in report.sections))
        if report.failed and "error" not in self._ending:
            text = exceptions.shorten(report.longreprtext)
            chain = self._raised or [(["Failed"], text)]  # as when a strict xfail passes
            self._ending["error"] = {"chain": chain, "traceback": text}
        elif report.skipped and not type(report).__name__.lower().startswith("subtest"):
            reason = str(report.longrepr[2]) if isinstance(report.longrepr, tuple) else ""
            expected = getattr(report, "wasxfail", None)
            self._ending["skipped"] = (
                re.sub("^Skipped:? ?", "", reason) if expected is None else f"expected to fail. {expected}"
            )

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._any_ended, self._any_failed = True, self._any_failed or "error" in self._ending
        self._write(end={_PARAM: nodeid}, cpu_seconds=time.process_time() - self._cpu_before, **self._ending)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        """Leave the exit code to speak only of what happened outside the tests."""
        is_resumed = self._any_ended or bool(self._done)
        if (session.exitstatus == 1 and (self._any_failed or self._done)) or (
            session.exitstatus == _NO_TESTS and is_resumed
        ):
            session.exitstatus = 0
