"""What may run beside a step. A user's job was not written to share a machine with copies of itself."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from matrix.spec.options import Options
from matrix.spec.scenario import Scenario

UNSEEN_PORTS = 0  # stands for those that native code opens, of which we hear only when one is taken


class MustGiveWay(Exception):
    """An attempt is void, because another cell holds that port or, with none, memory is short."""

    def __init__(self, port: int | None = None) -> None:
        super().__init__(port)
        self.port = port


@dataclass(frozen=True)
class Company:
    scenario: str
    is_a_job: bool = False
    jobs_at_once: int | None = None  # itself included. None: as many as fit
    ports: frozenset[int] = frozenset()  # that it is known to need
    may_hide_a_port: bool = False
    links: tuple[str, ...] = ()  # the paths that it uses in place

    @classmethod
    def of(cls, scenario: Scenario, options: Options) -> "Company":
        is_the_users = not scenario.built_in
        is_a_job = bool(scenario.project or scenario.shell or (scenario.starts_own_ranks and is_the_users))
        # These share a folder, or are suites, whose tests often fix a file's name and fail for other reasons.
        takes_turns = scenario.shell or scenario.definition.handoff or scenario.definition.has_checks
        links = tuple(scenario.project.targets.values()) if scenario.project else ()
        at_once = 1 if takes_turns else options.jobs_at_once
        return cls(scenario.name, is_a_job, at_once, may_hide_a_port=is_the_users, links=links)

    @property
    def takes_turns(self) -> bool:
        return self.is_a_job and self.jobs_at_once == 1

    def in_turns(self) -> "Company":
        return replace(self, jobs_at_once=1)

    def with_ports(self, ports: Collection[int]) -> "Company":
        return replace(self, ports=self.ports.union(ports))

    def fits_beside(self, others: Collection["Company"]) -> bool:
        if self.ports and any(self.ports & other.ports for other in others):
            return False
        jobs = [each for each in (self, *others) if each.is_a_job] if self.is_a_job else []
        return all(len(jobs) <= (job.jobs_at_once or len(jobs)) for job in jobs)
