"""Why an attempt that ended well may still show nothing, and what to type instead."""

from matrix.core.observation import FAKE, Observation
from matrix.core.place import STAND_IN
from matrix.rankside.in_rank.probes.work import LOADS_BEGUN, LOADS_ENDED
from matrix.store.results import WorkDone

NO_GROUP = "no rank formed a process group"
_IF_RIGHTLY = "if it rightly needs no group, give --no-group (`needs_group: false` in scenario.yaml)"
_MAX_QUOTED = 100
_MAX_TESTS_NAMED = 3


def lack_of_passing_tests(seen: Observation, uncalled_tests: tuple[str, ...]) -> str | None:
    tests = [rank.tests for rank in seen.ranks]
    if any(each.failed for each in tests):
        return "a test failed, yet the script exited with 0. Pass the test runner's result to sys.exit"
    if any(each.collected for each in tests) and not any(each.passed for each in tests):
        return "every test was skipped, or there was none. Run it where its tests can run"
    if uncalled_tests and not any(each.collected for each in tests):
        names = ", ".join(uncalled_tests[:_MAX_TESTS_NAMED]) + (
            ", ..." if uncalled_tests[_MAX_TESTS_NAMED:] else ""
        )
        return (
            f"the script defines tests ({names}) and nothing runs them. Name it with --pytest, or under "
            "`if __name__ == '__main__':` add `sys.exit(pytest.main([__file__]))` or `unittest.main()`"
        )
    return None


def lack_of_evidence(seen: Observation, needs_group: bool) -> str | None:
    if needs_group and seen.groups and all(group.backend == FAKE for group in seen.groups):
        return f"its process group is fake, so no backend was tested; {_IF_RIGHTLY}"
    if needs_group and not any(group.joined for group in seen.groups):
        words = seen.ranks[0].log.strip().rpartition("\n")[2]
        said = f" (its last output: '{words}')" if words and len(words) <= _MAX_QUOTED else ""
        return (
            f"{NO_GROUP}{said}: it started no ranks, or each process ran alone. If it takes a rank for "
            f"each GPU, run it with --backend nccl where there are some, or else with --backend {STAND_IN}; "
            f"{_IF_RIGHTLY}"
        )
    return None


def checkpoint_unread(seen: Observation, work: WorkDone | None) -> str | None:
    if seen.ignored_its_checkpoint:
        return "the job never opened the checkpoint. Check that --read names what --write wrote"
    if work and work.counts.get(LOADS_BEGUN) and not work.counts.get(LOADS_ENDED):
        return "torch.load failed on the checkpoint, and the job went on without it"
    return None
