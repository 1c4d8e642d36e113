"""Which versions of the wanted packages go with the torch under test. Nothing may replace that torch."""

import re
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.core.text import listed, some_of
from matrix.core.url_secrets import with_login
from matrix.environments import builder, local_paths, project_sources, pypi
from matrix.environments.cache import Cache
from matrix.environments.hashes import Hashes
from matrix.environments.request import CondaRecord, Environment, Lock, PackageSet, Site, TorchRequest
from matrix.spec.conditions import dotted, release_of
from matrix.spec.requirements import PROJECT_VARIABLE, name_in, path_in

# Each release of these loads only with the torch that it was compiled against.
BUILT_AGAINST_TORCH = ("torchvision", "torchaudio", "torchtext", "xformers")
# `pip freeze` lists them, but they belong to whichever torch was installed then.
_TORCHS_OWN = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?"
)


def follows_torch(name: str) -> bool:
    return name in ("torch", *BUILT_AGAINST_TORCH) or bool(_TORCHS_OWN.fullmatch(name))


def index_for(request: TorchRequest, base: Environment) -> pypi.Index | None:
    """The one that torch came from, where its companions are too."""
    local_tag = (request.version or "").partition("+")[2]
    tagged = local_tag if base.source == "python" and re.fullmatch(r"cpu|cu\d+", local_tag) else None
    return builder.index_of(request, base.lock.get("cuda") or tagged)


def resolve(cache: Cache, base: Environment, request: TorchRequest, wanted: PackageSet, site: Site) -> Lock:
    """Choose versions. The lock still has its secrets, and the project's copy is written to."""
    present = pypi.installed(cache, base.python)
    options = ["--python", base.python, *builder.isolation_options(wanted.extras)]
    named = {name_in(extra.spec) for extra in wanted.extras}
    whole = [extra.spec for extra in wanted.extras if not extra.no_deps]
    alone = [extra.spec for extra in wanted.extras if extra.no_deps]
    with project_sources.prepared(site.project, alone, follows_torch) as sources:
        pins = pypi.resolve(cache, alone, [*options, *sources, "--no-deps"], site=site) if alone else []
    if wanted.for_a_job or wanted.files or named & {*BUILT_AGAINST_TORCH}:
        return _Fitting(cache, base, request, wanted, present, options, site).lock(whole, pins)
    # A scenario's author chose these for old releases too, so what they ask of torch is ignored.
    # torch was built against this numpy, so only naming numpy outright replaces it.
    kept = [pin for pin in present if name_in(pin) == "numpy" and "numpy" not in named]
    if whole:
        pins += pypi.resolve(cache, whole, options, site=site, constraints=kept, excludes=["torch"])
    local_paths.check(pins, None)
    return {"wheels": sorted(set(pins) - set(present))}


class _Fitting:
    """The resolver sees an empty wheel in torch's place, with its version and none of its dependencies."""

    def __init__(
        self,
        cache: Cache,
        base: Environment,
        request: TorchRequest,
        wanted: PackageSet,
        present: list[str],
        options: list[str],
        site: Site,
    ) -> None:
        self._cache, self._base, self._files, self._present = cache, base, wanted.files, present
        self._has = {name_in(pin): pin.partition("==")[2] for pin in present}
        self._version = self._has.get("torch") or str(request.version)
        self._release = release_of(self._version) or (0, 0, 0)
        if base.source == "conda":  # whose versions end as in 2.1.2.post104
            self._version = dotted(self._release)
        self._options = [*options, "--prerelease", "allow"] if request.is_prerelease else options
        self._site = site
        self._index = index_for(request, base)
        self._notes = [
            f"{file} asks for {line}, and the matrix overrides that with the torch under test"
            for file, line in (wanted.files.torch_pins if wanted.files else ())
        ]

    def lock(self, extras: list[str], pinned: list[str]) -> Lock:
        project, asked = self._site.project, [*extras, *(self._files.lines() if self._files else ())]
        with (
            tempfile.TemporaryDirectory(prefix="matrix-torch-") as folder,
            project_sources.prepared(project, asked, follows_torch) as sources,
        ):
            found = [*self._resolve(extras, _empty_torch(folder, self._version), sources), *pinned]
        local_paths.check(found, project)
        pins = {self._portable(pin) for pin in found}
        names = {pin: name_in(pin) for pin in pins}
        replacing = sorted(
            pin for pin, name in names.items() if name and self._would_replace_part_of_torch(name)
        )
        absent = (pin for pin in replacing if pin.partition(pypi.FROM)[0] not in self._present)
        if self._files and (theirs := [pin for pin in absent if names[pin] != "torch"]):
            self._notes.append(
                f"the torch under test brings its own libraries, in place of {some_of(theirs)}"
            )
        hashes = Hashes(self._files, BUILT_AGAINST_TORCH)
        # Only a file that we install can be checked against its hash.
        pins -= {*replacing, *(pin for pin in self._present if not hashes.of(pin))}
        wheels = {pin for pin in pins if not local_paths.is_in_the_project(pin)}
        lock: Lock = {"local": sorted(pins - wheels)}
        if companions := sorted(pin for pin in wheels if names[pin] in BUILT_AGAINST_TORCH):
            chosen = listed(str(names[pin]) for pin in companions)
            self._notes.append(f"{chosen} must match torch, so the matrix chose the version for each release")
            if self._base.source == "conda":  # PyPI's are compiled against PyPI's torch
                lock["conda"], wheels = self._from_conda(companions), wheels - {*companions}
        return lock | {"wheels": sorted(wheels), "notes": self._notes}

    def _portable(self, pin: str) -> str:
        requirement, _, index = pin.partition(pypi.FROM)
        inside = local_paths.within(path_in(index) or "/", self._site.project)
        if inside is not None:
            return f"{requirement}{pypi.FROM}${{{PROJECT_VARIABLE}}}/{inside}"
        return local_paths.portable(pin, self._site.project)

    def _resolve(self, extras: list[str], torch: str, sources: list[str]) -> list[str]:
        companions = [self._companion(name) for name in BUILT_AGAINST_TORCH]
        numpy = ["numpy<2"] if self._release < (2, 3, 0) else []  # those releases cannot use a later one
        compile = partial(
            pypi.resolve,
            self._cache,
            index=self._index,
            site=self._site,
            preferred=self._present,
            constraints=numpy,
            overrides=companions,
        )
        all_asked = partial(compile, [*extras, torch], [*self._options, *sources], files=self._files)
        try:
            return all_asked()
        except pypi.NoSolution:
            if not self._files:
                raise
        except InfraError as error:
            if "conflicting URLs for package `torch`" not in str(error):  # as a repository's sources give
                raise
            return all_asked(overrides=[*companions, torch])
        # The project itself may pin torch. That is overridden too, but what other packages ask still holds.
        pins = all_asked(overrides=[*companions, torch])
        local = [pin for pin in pins if path_in(pin) and name_in(pin) != "torch"]
        given = "\n".join([*extras, *self._files.lines(), *project_sources.texts(self._site.project)])
        others = [with_login(pin, given) for pin in pins if not path_in(pin)]
        self._notes.append("the project asks for another torch, and the matrix overrides that")
        # As overrides, the paths are not asked what they need, but nobody else is asked for their names.
        compile([*self._files.index_options, *others, torch], self._options, overrides=[*companions, *local])
        return [*others, *local]

    def _companion(self, name: str) -> str:
        if name in self._has:
            return f"{name}=={self._has[name].partition('+')[0]}"
        # Its later releases no longer say which torch they need, but it is numbered as torch is.
        return f"{name}<{self._release[0]}.{self._release[1] + 1}" if name == "torchaudio" else name

    def _would_replace_part_of_torch(self, name: str) -> bool:
        is_tied = name in ("triton", "pytorch-triton", *BUILT_AGAINST_TORCH) and name in self._has
        return name == "torch" or is_tied or bool(_TORCHS_OWN.fullmatch(name))

    def _from_conda(self, companions: list[str]) -> list[CondaRecord]:
        """The whole environment again, with the same Python and Python packages."""
        from matrix.environments import conda

        same = [
            f"{record['name']} =={record['version']} {record['build']}"
            for record in self._base.lock["conda"]
            if record["name"] == "python" or any(each.split()[0] == "python" for each in record["depends"])
        ]
        parts = [pin.partition(pypi.FROM)[0].partition("==") for pin in companions]
        paired = [f"{name} {'.'.join(version.split('.')[:2])}.*" for name, _, version in parts]
        for specs in (paired, [name for name, _, _ in parts]):
            if solved := conda.solve(self._cache, [*same, *specs]):
                return solved
        raise pypi.NoSolution(
            f"conda-forge has no {listed(name for name, _, _ in parts)} for its torch {self._version}; "
            "--source pypi takes both from PyPI"
        )


def _empty_torch(folder: str, version: str) -> str:
    path, info = Path(folder, f"torch-{version}-py3-none-any.whl"), f"torch-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return f"torch @ {path.as_uri()}"
