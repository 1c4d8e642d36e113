"""Which calls two profiles blame for a change, and when they blame none."""

from matrix.store.decisions import Cost
from matrix.store.profiles import MemoryHeld, RankProfile, Setback, TimeSpent
from matrix.upgrade.causes.costs import accounting

PLACE = {"scenario": "job", "backend": "gloo", "world_size": 2}
SITE = {"source": "", "module": None, "package": None}


def ranks(*each):
    """For each rank, the seconds of each (call, line)."""
    return {
        rank: RankProfile(
            rank=rank,
            steps=4,
            seconds=sum(times.values()),
            times=[
                TimeSpent(
                    kind="waiting" if call == "all_reduce" else "operator",
                    call=call,
                    at=at,
                    seconds=seconds,
                    **SITE,
                )
                for (call, at), seconds in times.items()
            ],
        )
        for rank, times in enumerate(each)
    }


def slower(old, new, measured):
    return accounting.of_time(
        old, new, Cost(**PLACE, quantity="step_seconds", from_=old[0].seconds, to=measured)
    )


def named(account):
    return [(each.site.call, each.site.at) for each in account.named]


def test_an_operator_that_only_took_anothers_place_is_no_cause():
    old = ranks({("old_name", "a:1"): 10, ("mm", "a:2"): 1})
    account = slower(old, ranks({("new_name", "a:1"): 10, ("mm", "a:2"): 5}), 15)
    assert (named(account), account.share) == ([("mm", "a:2")], 1)


def test_a_call_that_grew_a_little_at_many_lines_is_one():
    old, new = (ranks({("mm", f"a:{line}"): seconds for line in range(20)}) for seconds in (1, 2))
    (growth,) = slower(old, new, 40).named
    assert (growth.site.call, growth.amount, growth.elsewhere) == ("mm", 20, True)


def test_a_wait_is_blamed_only_where_no_rank_is_slower():
    plain, waits = ({("mm", "a:1"): 1, ("all_reduce", "a:2"): seconds} for seconds in (1, 9))
    straggler = slower(ranks(plain, plain), ranks(waits, plain | {("mm", "a:1"): 9}), 10)
    assert (straggler.rank, named(straggler)) == (1, [("mm", "a:1")])
    assert named(slower(ranks(plain, plain), ranks(waits, waits), 10)) == [("all_reduce", "a:2")]


def test_a_slowdown_that_the_profiled_steps_lack_or_that_is_everywhere_is_not_accounted_for():
    assert not slower(ranks({("mm", "a:1"): 1}), ranks({("mm", "a:1"): 2}), 10).is_enough
    old, new = (ranks({(f"op{n}", "a:1"): seconds for n in range(9)}) for seconds in (1, 2))
    assert not slower(old, new, 18).is_enough


def test_what_a_step_keeps_counts_for_the_whole_job():
    def holding(peak, kept):
        held = MemoryHeld(
            kind="operator", call="mm", at="a:1", on_the_host=True, peak=peak, kept=kept, **SITE
        )
        return {0: RankProfile(rank=0, steps=4, memory=[held])}

    cost = Cost(**PLACE, quantity="peak_memory", from_=500, to=1500)
    assert accounting.of_memory(holding(10, 0), holding(50, 10), cost, 100).share == 1
    assert not accounting.of_memory(holding(10, 0), holding(50, 0), cost, 100).is_enough


def test_a_graph_break_that_is_only_worded_otherwise_is_not_new():
    def breaks(reason, *places):
        setbacks = [Setback(kind="graph break", at=at, function="f", count=1, reason=reason) for at in places]
        return RankProfile(rank=0, setbacks=setbacks)

    new = accounting.new_setbacks(breaks("so", "a:1"), breaks("otherwise", "a:1", "a:2", "a:2"))
    assert [each.at for each in new] == ["a:2"]
