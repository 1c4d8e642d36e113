"""What a rank's processes did during one beat, as the clock needs to know it."""

from collections import Counter, defaultdict

from matrix.rankside import processes
from matrix.supervision.in_slot.failures import a_rank_has_failed
from matrix.supervision.in_slot.process_tree import Process, ProcessTree
from matrix.supervision.orders import Heartbeat

_SILENT_BEATS = 3  # with no sample for so long, some thread holds the GIL
_BUSY_SECONDS = 0.1  # of a beat
_LONG_CALL_SECONDS = 0.5  # of CPU time, in which Python code would have let go of the GIL a hundred times
_LOAD_BEATS, _LOAD_CPU_SECONDS = 40, 2.0


class Activity:
    def __init__(self, tree: ProcessTree, on_gpu: bool) -> None:
        self._tree = tree
        self._on_gpu = on_gpu  # there a wait for the device spins, so CPU use is no sign of work
        self._scheduled: dict[tuple[int, int], tuple[int, int]] = {}
        self._silent: Counter[Process] = Counter()
        self._ran_in_silence: dict[Process, float] = defaultdict(float)
        self._had_news = False

    def heartbeat(self, news: bool, reports_checks: bool) -> Heartbeat:
        """Sum up a beat. `news`: whether the rank has printed a line that it never printed before."""
        tree, seconds = self._tree, self._scheduler_seconds()
        working = self._working()
        samples = [sample for process in working for sample in process.unread_samples]
        for process in tree.by_pid.values():
            if process.unread_samples:
                self._silent[process] = self._ran_in_silence[process] = 0
            else:
                self._silent[process] += 1
                self._ran_in_silence[process] += seconds.get((process.pid, process.pid), (0, 0))[0]
            process.unread_samples.clear()
        answering = [process for process in working if self._silent[process] < _SILENT_BEATS]
        waits_for_a_child = any(process.sample.waits_for_a_child for process in answering)
        waits_for_a_child |= not working and not tree.main.reports_its_end  # a shell, for another program

        # Where no sample comes, the kernel still says whether a process's main thread works.
        busy = {pid for (pid, thread), each in seconds.items() if pid == thread and sum(each) > _BUSY_SECONDS}
        holders = [m for m in working if m not in answering and m.pid in busy and not self._on_gpu]
        programs = busy - {process.pid for process in tree.by_pid.values() if process.connected}
        computes = (
            (not self._on_gpu and any(sample.computes for sample in samples))
            or any(self._ran_in_silence[process] > _LONG_CALL_SECONDS for process in holders)
            or (waits_for_a_child and bool(programs))  # such as a compiler
        )
        # Output reaches us at once, and the sample that says who wrote it one beat later.
        talks = (news or self._had_news) and (waits_for_a_child or any(s.wrote for s in samples))
        self._had_news = news
        return Heartbeat(
            failed=a_rank_has_failed(tree, reports_checks),
            printed=news,
            moved=computes or talks or any(sample.moved for sample in samples),
            importing=not tree.main.started or any(map(self._is_importing, working)),
            # Creating a context can hold the GIL, and then no sample comes.
            starting=any(m.sample.starting or m not in answering for m in working if not m.ended),
            running_seconds=sum(running for running, _ in seconds.values()),
            starved_seconds=sum(starved for _, starved in seconds.values()),
            groups=tuple(group for process in tree.by_pid.values() for group in process.groups),
            ran=computes or talks or any(sample.ran for sample in samples),
            looked_closely=not holders and all(process.sample.deep for process in answering),
            reads=any(process.sample.reads for process in answering),
            naps=tuple((nap[0], nap[1]) for process in answering for nap in process.sample.naps),
        )

    def _is_importing(self, process: Process) -> bool:
        """Whether it imports. Loading holds the GIL, but so may the next line, so an old sample expires."""
        recent = self._silent[process] < _LOAD_BEATS and self._ran_in_silence[process] < _LOAD_CPU_SECONDS
        return recent and process.sample.importing

    def _working(self) -> list[Process]:
        """The ranks, and the helpers that they wait for. A launcher only watches ranks that have met."""
        alive = [process for process in self._tree.by_pid.values() if process.connected]
        ranks = [process for process in self._tree.ranks() if process.connected]
        ranks = [process for process in ranks if process.joined] or ranks
        if not ranks and not self._tree.main.reports_its_end:  # a command, before its ranks or after them
            ranks = [process for process in alive if not process.worker]
        awaited = any(rank.sample.waits_for_a_child for rank in ranks)
        polled = any(rank.sample.polls for rank in ranks)
        helpers = [process for process in alive if process not in ranks and not process.is_main]
        return ranks + [helper for helper in helpers if awaited or (polled and not helper.daemon)]

    def _scheduler_seconds(self) -> dict[tuple[int, int], tuple[float, float]]:
        """Measure, by process and thread, for how long it ran since the last beat and waited for a core."""
        before, self._scheduled, seconds = self._scheduled, {}, {}
        for pid in processes.family(self._tree.main.pid):
            for thread in processes.threads(pid):
                if fields := processes.read(f"{thread}/schedstat").split():
                    key = pid, int(thread.rpartition("/")[2])
                    now = self._scheduled[key] = (int(fields[0]), int(fields[1]))
                    was = before.get(key, (0, 0))
                    seconds[key] = max(0, now[0] - was[0]) / 1e9, max(0, now[1] - was[1]) / 1e9
        return seconds
