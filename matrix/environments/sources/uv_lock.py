"""A uv.lock. uv itself says what it holds, and makes the target's."""

import os
from dataclasses import replace
from pathlib import Path

import tomlkit
from packaging.specifiers import SpecifierSet

from matrix.core import limits
from matrix.core.errors import InfraError, InputError
from matrix.core.text import read_text, some_of
from matrix.environments import local_paths, project_sources, pypi, releases, search, uv
from matrix.environments.request import Site
from matrix.environments.sources.loosening import loosened
from matrix.environments.sources.pyproject import Pyproject
from matrix.environments.sources.source import Files, Source, Target, check_lock, from_folder, read_toml
from matrix.spec.conditions import release_of
from matrix.spec.declared import Declared
from matrix.spec.needs import name_in
from matrix.spec.requirements import located, needs_in


class UvLock(Source):
    usual_names = ("uv.lock",)
    is_a_lock = has_selections = True

    def read(self) -> Declared:
        self._text = read_text(self.path, limits.REQUIREMENTS_BYTES, "this lock file")
        whole = replace(self.selection, is_whole=True)
        self._pyproject = Pyproject(self.path.with_name("pyproject.toml"), self.project, whole)
        locked, asked = self._exported(self.path.parent), self._pyproject.declared
        self._check_that_it_is_current(locked, asked)
        # The ranges hold on the target too, as far as torch lets them.
        ranges = [need for need in asked.needs + asked.constraints if need.specifier]
        return replace(
            locked, constraints=tuple(replace(n, extras=()) for n in ranges), pyproject=asked.pyproject
        )

    def _exported(self, folder: Path) -> Declared:
        options = [f"--extra={name}" for name in self.selection.extras]
        options += [f"--group={name}" for name in self.selection.groups]
        options += ["--frozen", "--offline", "--no-config", "--no-cache", "--format=requirements.txt"]
        try:
            needs = needs_in(uv.run(["export", *options], folder, {}))
        except InfraError as error:
            raise InputError(f"{self.path}: {str(error).removeprefix('error: ')}") from None
        # The export says neither which index a package is from, nor what a folder's package is called.
        lock = read_toml(folder / "uv.lock")
        origins = [(each["name"], each.get("version"), each["source"]) for each in lock.get("package", ())]
        indexes = {(name, version): source.get("registry") for name, version, source in origins}
        names = {
            os.path.normpath(str(place)): name for name, _, source in origins for place in source.values()
        }
        needs = [
            replace(
                need,
                name=need.name or names.get(need.path or ""),
                index=self._tie(indexes.get((need.name, need.version))),
            )
            for need in needs
        ]
        anchored = tuple(from_folder(need, self.path.parent, self.project) for need in needs)
        return Declared(anchored, is_complete=True, pythons=lock.get("requires-python", ""))

    def _tie(self, registry: str | None) -> str | None:
        if not registry or search.is_pypi(registry):  # a mirror may stand in for that
            return None
        return located(registry, self.path.parent, self.project)

    def _check_that_it_is_current(self, locked: Declared, asked: Declared) -> None:
        settings = read_toml(self._pyproject.path).get("tool", {}).get("uv", {})
        excused = {
            name_in(str(each))
            for key in ("override", "exclude")
            for each in settings.get(f"{key}-dependencies", ())
        }
        check_lock(self.path, locked.needs, (n for n in asked.needs if n.name not in excused), "uv lock")

    def without_torch(self) -> str:
        return self._pyproject.without_torch()

    def target_lock(self, target: Target) -> Files:
        settings = local_paths.within(target.declared.pyproject or "/", target.site.project)
        if not (target.site.project and settings):
            raise InfraError("its pyproject.toml is not in the copy of the job's project")
        root = Path(target.site.project)
        lock = root / settings.with_name("uv.lock")
        lock.unlink(missing_ok=True)  # it may be a link to the user's own
        lock.write_text(self._text, encoding="utf-8")
        files = loosened(target) | _with_torchs_pythons(root, settings, target.versions["torch"])
        was = {(need.name, (need.version or "").partition("+")[0]) for need in self.declared.needs}
        wanted = {name: version.partition("+")[0] for name, version in target.versions.items()}
        moved = [
            f"--upgrade-package={n}=={version}" for n, version in wanted.items() if (n, version) not in was
        ]
        with project_sources.edited(str(root), project_sources.for_any_uv):
            site = Site(str(lock.parent), target.site.builds, import_path=target.site.import_path)
            pypi.run_at(target.cache, site, ["lock", "--quiet", "--python", target.python, *moved])
        now = {(n.name, n.version.partition("+")[0]) for n in self._exported(lock.parent).needs if n.version}
        if others := sorted(
            {str(name) for name, _ in now if name in wanted and (name, wanted[name]) not in now}
        ):
            raise InfraError(f"uv locks other versions of {some_of(others)} than those that ran")
        return files | {str(lock.relative_to(root)): lock.read_text(encoding="utf-8")}


def _with_torchs_pythons(root: Path, settings: Path, torch: str) -> Files:
    """A lock must hold for each Python that the project admits, so those that torch has dropped must go."""
    document = tomlkit.parse((root / settings).read_text(encoding="utf-8-sig"))
    about = document.get("project", {})
    admitted = SpecifierSet(about.get("requires-python", ""))
    oldest = releases.built_for(release_of(torch) or releases.KNOWN[-1], on_conda_forge=False)[0]
    if not admitted or not admitted.contains(f"3.{int(oldest.split('.')[1]) - 1}.99"):
        return {}
    about["requires-python"] = ",".join([f">={oldest}", *(str(s) for s in admitted if s.operator[0] in "<!")])
    (root / settings).write_text(text := tomlkit.dumps(document), encoding="utf-8")
    return {str(settings): text}
