"""What the processes of a rank have told us, summed up once the rank is gone."""

from dataclasses import replace

from matrix.core.observation import Failure, RankObservation, Tests, Work
from matrix.core.probes import Probe
from matrix.supervision.in_slot import crashes
from matrix.supervision.in_slot.checks import share_out
from matrix.supervision.in_slot.failures import failures_of
from matrix.supervision.in_slot.process_tree import ProcessTree
from matrix.supervision.in_slot.results_file import ResultsFile
from matrix.supervision.in_slot.work import work_of
from matrix.supervision.orders import RankOrder

_UNWATCHED = "it started a process that used torch with variables of its own, which was not recorded"


def tidy(order: RankOrder, text: str) -> str:
    """Take out the path of the copy, and lone surrogates, which cannot be stored."""
    return text.replace(f"{order.workspace.copy}/", "").encode(errors="replace").decode()


def _tidy_work(order: RankOrder, work: Work) -> Work:
    mishaps = (
        replace(each, message=tidy(order, each.message), traceback=tidy(order, each.traceback or "") or None)
        for each in work.mishaps
    )
    return replace(work, mishaps=tuple(mishaps))


def observation_of(
    order: RankOrder, tree: ProcessTree, results: ResultsFile, log: str, oom: bool
) -> RankObservation:
    def tidied(failure: Failure) -> Failure:
        is_silent = order.is_job and failure.kind == "exit" and not results.running
        last_words = crashes.last_words(log) if is_silent else ""
        return replace(
            failure,
            message=tidy(order, ": ".join(filter(None, [failure.message, last_words]))),
            traceback=failure.traceback and tidy(order, failure.traceback),
            chain=tuple(replace(link, message=tidy(order, link.message)) for link in failure.chain),
        )

    log = tidy(order, log)
    checks, failures = share_out(results.checks, failures_of(tree, log, oom))
    everyone = list(tree.by_pid.values())
    ranks = [process for process in everyone if process.is_a_rank]
    is_a_jobs_launcher = order.is_job and order.rank is None and not checks
    cuda = [process.used_cuda for process in tree.ranks() if process.reports_its_end or process.ended]
    return RankObservation(
        rank=order.first_rank,
        node=order.node,
        gpus=order.gpus,
        log=log,
        failures=tuple(map(tidied, failures)),
        groups=tuple(group for process in everyone for group in process.groups),
        subgroup_backends=frozenset(tree.subgroup_backends),
        used_cuda=True if any(cuda) else None if None in cuda or not cuda else False,
        tests=Tests() if checks else tree.tests,
        found_ranks=tuple(sorted(set(map(tree.rank_of, ranks)))) if is_a_jobs_launcher else (),
        torch_versions=frozenset(each.torch_version for each in ranks or everyone if each.torch_version),
        checks={
            params: replace(
                check, failures=tuple(map(tidied, check.failures)), output=tidy(order, check.output)
            )
            for params, check in checks.items()
        },
        announced=tuple(results.announced),
        uses=tuple(results.uses),
        unrecorded=results.unrecorded or (_UNWATCHED if tree.has_unwatched else None),
        work=_tidy_work(order, work_of(tree, log)) if Probe.WORK in order.probes else None,
    )
