"""Wheels through uv's pip interface."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.environments import pip_conf, project_sources, pytorchs_index, uv
from matrix.environments.cache import Cache, Say
from matrix.environments.request import Index, Site
from matrix.environments.uv import NoSolution
from matrix.spec.declared import Indexes
from matrix.spec.needs import Need

_IN_BUILDS = str(Path(__file__).with_name("in_builds"))
# The user's own settings may ask for another form of output.
_PLAIN_PINS = ["--format=requirements.txt", "--no-header", "--no-generate-hashes", "--quiet"]
_WITH_ORIGINS = ["--emit-index-url", "--emit-find-links", "--emit-index-annotation"]
_WITH_ORIGINS += ["--annotate", "--annotation-style=split"]


class _TorchBackend(Index):
    """uv knows where PyTorch keeps each CUDA build, and which packages to take from there."""

    def settings(self) -> tuple[list[str], dict[str, str]]:
        return [], {"UV_TORCH_BACKEND": self.location}


def pytorch_index(cuda: str) -> Index:
    mirror = pytorchs_index.mirror()
    return Index(f"{mirror}/{cuda}") if mirror else _TorchBackend(cuda)


def plain_site(index: Index | None = None) -> Site:
    """For torch's own builds, which no project has a say in. pip's mirror of PyPI is used."""
    return Site(indexes=Indexes(pip_conf.indexes().default), index=index)


def run_at(cache: Cache, site: Site, arguments: Sequence[str], say: Say | None = None) -> str:
    cache.store("uv").mkdir(mode=0o700, exist_ok=True)  # uv keeps whole URLs there
    variables: dict[str, str | None] = {"UV_CACHE_DIR": str(cache.store("uv") / site.builds)}
    if site.replaces_pypi:  # to uv, a mirror of PyPI is stronger than the file's --index-url
        variables |= {"UV_DEFAULT_INDEX": None, "UV_INDEX_URL": None}
    if site.import_path:
        variables |= {"PYTHONPATH": _IN_BUILDS, "MATRIX_BUILD_PATH": os.pathsep.join(site.import_path)}
        variables |= {"PYTHONDONTWRITEBYTECODE": "1"}  # that path may be the user's own environment
    flags, of_the_index = site.index.settings() if site.index else ([], {})
    flags = list(dict.fromkeys([*flags, *site.indexes.flags]))
    # Without a project, it runs away from any project's settings.
    return uv.run([*arguments, *flags], site.project or "/", variables | of_the_index, say)


def compiled(
    cache: Cache,
    site: Site,
    needs: Sequence[Need | str],
    options: Sequence[str],
    preferred: Sequence[Need] = (),
    **lists: Sequence[Need],
) -> str:
    """Return what `uv pip compile` writes. `lists` are its `constraints`, `overrides` and `excludes`."""
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        arguments = ["pip", "compile", *options, *_as_files(needs, site, folder)]
        arguments += _as_options(lists, site, folder)
        if preferred:  # uv keeps to the versions that it finds in its output file
            arguments += ["--output-file", _written(folder, "output.txt", list(map(str, preferred)))]
        try:
            said = run_at(cache, site, arguments)
        except InfraError as error:
            raise type(error)(re.sub(rf"(\.\./)*/?{re.escape(folder[1:])}", "", str(error))) from None
        return Path(folder, "output.txt").read_text(encoding="utf-8") if preferred else said


def resolve(
    cache: Cache,
    site: Site,
    needs: Sequence[Need | str],
    options: Sequence[str],
    preferred: Sequence[Need] = (),
    **lists: Sequence[Need],
) -> list[Need]:
    """Resolve to exact needs. Each is tied to its index, unless every node searches that or a mirror."""
    options = [*_PLAIN_PINS, *_WITH_ORIGINS, *options]
    lines = compiled(cache, site, needs, options, preferred, **lists).splitlines()
    addresses = _indexes_in(lines)
    searched = {project_sources.address(each.split(maxsplit=1)[1], site.project) for each in addresses.lines}
    searched -= set(project_sources.indexes(site.project))
    pins: list[Need] = []
    for line in lines:
        if (origin := line.strip().removeprefix("# from ")) != line.strip():
            if project_sources.address(origin, site.project) not in searched:
                pins[-1] = replace(pins[-1], index=origin)
        elif line.startswith(" ") and (asker := line.strip(" #").removeprefix("via").strip()):
            pins[-1] = replace(pins[-1], via=(*pins[-1].via, asker))
        elif line and not line.startswith(("#", "--", " ")):
            pins.append(Need.parse(line))
    tied = {need.name: need.index for need in needs if isinstance(need, Need) and need.index}
    return [replace(pin, index=tied.get(pin.name, pin.index)) if pin.specifier else pin for pin in pins]


def searched(cache: Cache, site: Site) -> Indexes:
    """Ask uv where it would look, with all of its own settings."""
    options = [*_PLAIN_PINS, *_WITH_ORIGINS, "--offline", "--python", sys.executable]
    return _indexes_in(compiled(cache, site, ["# nothing"], options).splitlines())


def _indexes_in(lines: Sequence[str]) -> Indexes:
    default, extra, links = (
        tuple(line.removeprefix(option) for line in lines if line.startswith(option))
        for option in ("--index-url ", "--extra-index-url ", "--find-links ")
    )
    return Indexes(next(iter(default), None), extra, links)


def _as_files(needs: Sequence[Need | str], site: Site, folder: str) -> list[str]:
    """Write the needs into files. As arguments they would show a URL's secrets to the whole machine."""
    lines = [need if isinstance(need, str) else need.line for need in needs]
    files = [_written(folder, "requirements.txt", [*site.indexes.lines, *lines])]
    if tied := [need for need in needs if isinstance(need, Need) and need.index]:
        files.append(_written(folder, "pyproject.toml", [project_sources.tying(tied, site.project)]))
    return files


def _as_options(lists: Mapping[str, Sequence[Need]], site: Site, folder: str) -> list[str]:
    lists = {**lists, "build-constraints": [Need("torch", f"=={site.torch}")] if site.torch else []}
    lines = {name: list(map(str, needs)) for name, needs in lists.items() if needs}
    return [f"--{name}={_written(folder, f'{name}.txt', each)}" for name, each in lines.items()]


def _written(folder: str, name: str, lines: Sequence[str]) -> str:
    Path(folder, name).write_text("\n".join(lines), encoding="utf-8")
    return os.path.join(folder, name)


def for_python(version: str) -> list[str]:
    """Return the options to resolve for a Python that is not installed yet."""
    return ["--python", sys.executable, "--python-version", version]


def install(cache: Cache, site: Site, pins: Sequence[Need], options: Sequence[str], say: Say) -> None:
    if not pins:
        return
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        files = [f"--requirements={file}" for file in _as_files(pins, site, folder)]
        run_at(
            cache,
            site,
            ["pip", "install", "--no-deps", *options, *files, *_as_options({}, site, folder)],
            say,
        )


def find_torch(
    cache: Cache, condition: str, options: Sequence[str] = (), index: Index | None = None
) -> str | None:
    """Find the version that an index has for `torch<condition>`, on any Python."""
    for python in ("3.13", "3.12", "3.11", "3.14", "3.10", "3.9", "3.8", "3.7"):
        try:
            alone = ["--no-deps", *for_python(python), *options]
            (pin,) = resolve(cache, plain_site(index), [Need("torch", condition)], alone)
        except NoSolution:
            continue
        return pin.version
    return None
