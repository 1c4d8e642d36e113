"""The work of one attempt, and what it says about that attempt alone."""

from collections import Counter
from dataclasses import replace

from matrix.core.observation import Failure, Mishap, Observation
from matrix.core.quoting import quote
from matrix.rankside.in_rank.probes import work as names
from matrix.store.results import WorkDone

_TRAINING = (names.OPTIMIZER_STEPS, names.SCALED_STEPS, names.BACKWARD_PASSES, names.PRINTED_STEPS)
_MOST_MISHAPS = 50
_START_AFRESH = "If it resumed from what an earlier run left, move that away or point the job elsewhere"


def with_bystanders_excused(seen: Observation) -> Observation:
    """Excuse a thread with no part in the work, such as a monitor, if the job went on without it."""
    works = [rank.work for rank in seen.ranks if rank.work]
    last_at = max((work.last_at for work in works), default=0.0)
    did_anything = bool(last_at) or any(work.counts.get(names.BARRIERS) for work in works)

    def judged(failure: Failure) -> Failure:
        went_on = did_anything if failure.idle_thread == "daemon" else failure.at < last_at
        return replace(failure, incidental=True) if failure.idle_thread and went_on else failure

    return replace(seen, ranks=tuple(replace(r, failures=tuple(map(judged, r.failures))) for r in seen.ranks))


def work_done(seen: Observation) -> WorkDone | None:
    works = [rank.work for rank in seen.ranks if rank.work]
    if not works:
        return None
    threads = [
        Mishap("thread", each.chain[0].name, each.message, each.traceback)
        for each in seen.failures
        if each.incidental and each.phase == "body"
    ]
    # Each rank meets the same error, and one that ends a thread or a process may be printed too.
    told = [*threads, *(each for work in works for each in work.mishaps)]
    distinct: dict[object, Mishap] = {}
    for each in sorted(told, key=lambda each: each.kind == "logged"):
        distinct.setdefault((each.exception, each.message, each.traceback is None and each.program), each)
    counts = sum((Counter(work.counts) for work in works), Counter[str]())
    return WorkDone(
        counts={**counts, **dict.fromkeys(name for work in works for name in work.uncountable)},
        mishaps=list(distinct.values())[:_MOST_MISHAPS],
    )


def did_any(work: WorkDone) -> bool:
    return any(map(work.counts.get, (*_TRAINING, names.COLLECTIVES, names.BARRIERS)))


def training_skipped(work: WorkDone) -> str | None:
    """Why an attempt that set out to train shows nothing, if it took no step."""
    if any(work.counts.get(name, 0) != 0 for name in _TRAINING):
        return None
    if work.counts.get(names.OPTIMIZERS):
        return f"it made an optimizer, and took no step. {_START_AFRESH}"
    if work.counts.get(names.TRAININGS_RESUMED) and not work.counts.get(names.COLLECTIVES):
        return f"it loaded the checkpoint of a training, and took no step. {_START_AFRESH}"
    return None


def in_words(mishap: Mishap) -> str:
    what = quote(mishap.exception, mishap.message, mishap.traceback)
    subject = {
        "process": f"{mishap.program} died",
        "thread": "a thread died",
        "logged": "an error was logged",
    }
    return f"{subject[mishap.kind]}, and the job went on: {what}"
