"""What is to blame for a no-go, and what to do about it."""

from collections.abc import Iterator

from matrix.core.grouping import grouped
from matrix.core.text import listed, some_of
from matrix.store.decisions import CODE, PYTHON, TORCH, Blame, Move, Qualification

_JOBS_SHOWN, _MOVES_NAMED = 2, 4
_CUT_SHORT = {
    "limit": "the search reached its limit of runs",
    "stopped": "the search was stopped; --resume goes on",
    "failed": "the search failed; --resume goes on",
}


def in_words(qualification: Qualification) -> Iterator[str]:
    jobs = grouped((_finding(each), each.scenario) for each in qualification.blame)
    is_about_all = len(jobs) == 1 and {each.scenario for each in qualification.blame} >= {
        change.scenario for change in qualification.changes if change.effect == "no-go"
    }
    for text, names in list(jobs.items())[:_JOBS_SHOWN]:
        yield text[0].upper() + text[1:] if is_about_all else f"In {some_of(names)}, {text}"
    if others := [name for names in list(jobs.values())[_JOBS_SHOWN:] for name in names]:
        yield f"qualification.json says what is to blame in {some_of(others)}."


def _finding(blame: Blame) -> str:
    blamed = _named([each for each in blame.moves if each.name in blame.blamed])
    along = f" (which {'brings' if blame.finding == 'alone' else 'bring'} along {_named(blame.along)})"
    blamed += along if blame.along else ""
    if len(blame.moves) == 1:
        return f"the only change is {blamed}."
    if blame.finding == "not-separated":
        return f"the cause is among {blamed}, which could not be separated{_obstacle(blame)}."
    if blame.finding == "together":
        return f"it takes {blamed} together: without any one of them it is go{_others(blame)}."
    return f"the change to blame is {blamed}: with that alone it is no-go{_others(blame)}."


def _others(blame: Blame) -> str:
    if blame.rest_is_no_go:
        return ", but the other changes are no-go too"
    if unknown := _not_cleared(blame):
        names = some_of([_name(name) for name in unknown], _MOVES_NAMED)
        return f", but {names} could not be cleared{_obstacle(blame)}"
    return ", and with all the other changes it is go" if blame.cleared else ""


def _not_cleared(blame: Blame) -> list[str]:
    return [each.name for each in blame.moves if each.name not in (*blame.blamed, *blame.cleared)]


def _obstacle(blame: Blame) -> str:
    if blame.cut_short:
        return f" ({_CUT_SHORT[blame.cut_short]})"
    outcomes = {run.outcome for run in blame.runs}
    if "incomplete" in outcomes:
        return " (a run was incomplete; `blame` in qualification.json says why)"
    return " (a run failed in another way)" if "other-no-go" in outcomes else ""


def next_step(blame: Blame) -> str:
    names = listed(map(_name, blame.blamed)) if len(blame.blamed) <= _MOVES_NAMED else "them"
    if blame.blamed == [CODE]:
        step = "Look for the cause in the code's diff"
    elif blame.blamed == [TORCH]:
        step = "Adapt the job to this torch, or try another"
    elif set(blame.blamed).isdisjoint(blame.runs[0].asked):  # the target cannot do without that move
        step = f"The target needs {names} to move, so adapt the job, or try another version with --upgrade"
    else:
        step = f"Hold {'one of them' if blame.finding == 'together' else names} back, or adapt the job"
    return f"{step}, and qualify again." if _not_cleared(blame) else f"{step}."


def _named(moves: list[Move]) -> str:
    def in_full(move: Move) -> str:
        if move.name == CODE:
            return _name(CODE)
        if move.from_ and move.to:
            return f"{_name(move.name)} {move.from_} to {move.to}"
        return f"the {'addition' if move.to else 'removal'} of {move.name} {move.to or move.from_}"

    return some_of(list(map(in_full, moves)), _MOVES_NAMED)


def _name(name: str) -> str:
    return {CODE: "the code", PYTHON: "Python"}.get(name, name)
