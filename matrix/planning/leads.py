"""What is worth trying for one no-go, and what is not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.version import InvalidVersion, Version

from matrix.environments import releases, torch_family
from matrix.environments.request import Lock
from matrix.planning.moves import Ran
from matrix.planning.other_versions import package_of, why_not_sought
from matrix.spec.conditions import Release, dotted
from matrix.spec.discovery import load_changes
from matrix.store.decisions import CODE, PYTHON, TORCH, Blame
from matrix.store.remedies import NotTried
from matrix.upgrade.remedies import switches
from matrix.upgrade.remedies.amendments import Amendment, OtherPatch, OtherVersion
from matrix.upgrade.remedies.symptoms import Symptoms

_MOST_PACKAGES = 3
_PATCH, _GPU_LIBRARY = "another patch release of torch", "another NCCL, cuDNN or Triton"


@dataclass(frozen=True)
class Ladder:
    """The versions of a package that lie in one direction from the target's."""

    start: OtherVersion  # the target's own
    side: Ran
    upward: bool
    was: str | None  # the old side's, at which the way down ends

    @property
    def name(self) -> str:
        return self.start.name

    @property
    def change(self) -> str:
        return f"{'newer' if self.upward else 'older'} versions of {self.name}"

    @property
    def limit(self) -> str:
        if self.was and not self.upward:
            return f">={Version(self.was).public}"
        is_linked_to_torch = torch_family.is_a_cuda_wheel(self.name)
        return f"<{Version(self.start.version).major + 1}" if is_linked_to_torch else ""


Lead = Amendment | Ladder


@dataclass(frozen=True)
class Leads:
    old: Mapping[str, Ran]  # by scenario
    target: Mapping[str, Ran]
    blame: Sequence[Blame]
    locks: Sequence[Lock]

    def for_(self, symptoms: Symptoms, made: Sequence[Amendment] = ()) -> list[Lead | NotTried]:
        """The cheapest come first. `made`: the changes with which it shows these symptoms."""
        changed = {each.name for each in made}
        found = [
            *self._switches(symptoms),
            *self._packages(symptoms, changed),
            *self._patches(symptoms),
            *self._gpu_libraries(symptoms),
        ]
        return [each for each in found if isinstance(each, NotTried) or each.name not in changed]

    def _switches(self, symptoms: Symptoms) -> Sequence[Lead | NotTried]:
        release = next(iter(self.target.values())).cell.torch.release or releases.KNOWN[-1]
        none = NotTried(what="a switch", why="no-candidate", detail="no known one fits the symptom")
        return switches.called_for(symptoms.text, release) or [none]

    def _packages(self, symptoms: Symptoms, changed: set[str]) -> Iterator[Lead | NotTried]:
        """The blamed ones, and those that the error passed through. One that is both is the likeliest."""
        jobs = {c.scenario for c, _ in symptoms.blockers} & self._jobs.keys()
        blamed = [(name, b.scenario) for b in self.blame if b.scenario in jobs for name in b.blamed]
        files = dict.fromkeys(each for each in symptoms.library_files if each.job in jobs)
        raising = [(name, each.job) for each in files if (name := package_of(each, self.target[each.job]))]
        raising += symptoms.packages_with_breaks
        left_out = {TORCH, PYTHON, CODE, *torch_family.OF_TORCHS_OWN_BUILD, *changed}
        suspects: dict[str, str] = {}
        for name, job in [*(each for each in raising if each in blamed), *blamed, *raising]:
            if name not in left_out:
                suspects.setdefault(name, job)
        if not suspects:
            detail = "none is blamed, and no error arises in one"
            yield NotTried(what="another version of a package", why="no-candidate", detail=detail)
        for number, (name, job) in enumerate(suspects.items()):
            if number < _MOST_PACKAGES:
                yield from self._versions(name, job)
            else:
                detail = f"{_MOST_PACKAGES} other packages are likelier"
                yield NotTried(what=f"other versions of {name}", why="unlikely", detail=detail)

    @property
    def _jobs(self) -> dict[str, Ran]:
        return {name: side for name, side in self.target.items() if not side.cell.scenario.built_in}

    def _versions(self, name: str, job: str) -> Iterator[Lead | NotTried]:
        old, target = self.old.get(job), self.target[job]
        was, now = old.build.packages.get(name) if old else None, target.build.packages.get(name)
        side = target if now or not old else old
        if reason := why_not_sought(side, name, self.locks):
            yield NotTried(what=f"other versions of {name}", why="unknown-origin", detail=reason)
            return
        # A job that lacks it may look on other indexes.
        having = (key for key, each in self._jobs.items() if name in each.build.packages)
        jobs = frozenset({job, *(k for k in having if not why_not_sought(self.target[k], name, self.locks))})
        extras = tuple(sorted({extra for need in side.needs_of(name) for extra in need.extras}))
        start = OtherVersion(name, now or "", extras, None if torch_family.is_a_cuda_library(name) else jobs)
        if was and not now:
            yield replace(start, version=was, is_held_back=True)
        if was and now and _is_older(was, now):
            yield Ladder(start, side, False, was)
        if now:
            yield Ladder(start, side, True, was)

    def _patches(self, symptoms: Symptoms) -> Iterator[Lead | NotTried]:
        target = next(iter(self.target.values()))
        torch, had = target.cell.torch, {each.cell.torch.release for each in self.old.values()}
        if torch.source not in ("auto", "conda", "pypi") or not torch.release:
            yield NotTried(what=_PATCH, why="no-candidate", detail="the target is a build of your own")
        elif torch.release in had or (self.blame and all(TORCH in each.cleared for each in self.blame)):
            yield NotTried(what=_PATCH, why="unlikely", detail="torch is not to blame")
        elif not (others := [each for each in _other_patches(torch.release) if each not in had]):
            yield NotTried(what=_PATCH, why="no-candidate", detail="there is none")
        elif symptoms.causes and all(each.known in _deliberate_changes() for each in symptoms.causes):
            yield NotTried(what=_PATCH, why="unlikely", detail="the cause is a deliberate change")
        else:
            for release in others:
                patch = OtherPatch(dotted(release))
                if target.build.source == "conda" and release not in releases.ON_CONDA_FORGE:
                    detail = f"it would take a CUDA build of about 3 GB; to try it, give --to {patch.version}"
                    yield NotTried(what=patch.change, why="no-candidate", detail=detail)
                else:
                    yield patch

    def _gpu_libraries(self, symptoms: Symptoms) -> Iterator[Lead | NotTried]:
        libraries = symptoms.gpu_libraries()
        if not symptoms.cells_on_gpus:
            yield NotTried(what=_GPU_LIBRARY, why="no-gpu", detail="no cell that is no-go ran on a GPU")
        elif not libraries:
            detail = "the failure speaks of none that the target has as a wheel"
            yield NotTried(what=_GPU_LIBRARY, why="no-candidate", detail=detail)
        for name, job in libraries.items():
            yield from self._versions(name, job)


def _other_patches(release: Release) -> list[Release]:
    """List the later ones of its minor release, and then the earlier. Of each, the nearest comes first."""
    others = (each for each in releases.KNOWN if each[:2] == release[:2] and each != release)
    return sorted(others, key=lambda each: (each < release, abs(each[2] - release[2])))


def _is_older(version: str, other: str) -> bool:
    try:
        return Version(version) < Version(other)
    except InvalidVersion:
        return False


@cache
def _deliberate_changes() -> set[str]:
    return {str(each.name) for each in load_changes()}
