"""Which failures of a rank's processes belong to one of its checks."""

from dataclasses import replace

from matrix.core.observation import Check, Failure
from matrix.core.place import Params


def share_out(
    checks: dict[Params, Check], failures: list[Failure]
) -> tuple[dict[Params, Check], list[Failure]]:
    """The checks, and the failures that are left for the rank itself.

    A check that has ended knows best: it may have expected a child to fail. But where it only reports that
    one did, the child has the rank and the traceback.
    """
    if not checks:
        return checks, failures
    of_children = [failure for failure in failures if failure.origin == "child"]
    own = [failure for failure in failures if failure.origin == "main" and failure.fatal]
    shared = {}
    for params, check in checks.items():
        if check.ended is None or any(failure.reports_a_child for failure in check.failures):
            during = [each for each in of_children if check.began <= each.at <= (check.ended or each.at)]
            check = replace(check, failures=(*check.failures, *during))
        shared[params] = check
    return shared, own
