"""Wheels through uv."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matrix.core import url_secrets
from matrix.core.errors import InfraError, InputError
from matrix.core.redaction import Redactor
from matrix.environments import project_sources
from matrix.environments.cache import Cache, Say
from matrix.environments.request import Site
from matrix.spec.requirements import PROJECT_VARIABLE, Requirements, requirement_in

FROM = "  # from "  # after a pin, the index that alone may supply it
_ANYWHERE = Site()


class NoSolution(InfraError):
    """The index answered, and has nothing that fits."""


@dataclass(frozen=True)
class Index:
    """One that the user names: a URL, or a folder."""

    location: str
    alone: bool = False  # otherwise PyPI supplies what it lacks

    def settings(self) -> tuple[list[str], dict[str, str]]:
        """Return uv's flags and variables. In a flag, the address would show its password to everyone."""
        if os.path.isdir(self.location) and not os.path.isdir(os.path.join(self.location, "torch")):
            return ["--no-index"] if self.alone else [], {"UV_FIND_LINKS": self.location}
        return [], {"UV_DEFAULT_INDEX" if self.alone else "UV_INDEX": self.location}


class _TorchBackend(Index):
    """uv knows where PyTorch keeps each CUDA build, and which packages to take from there."""

    def settings(self) -> tuple[list[str], dict[str, str]]:
        return [], {"UV_TORCH_BACKEND": self.location}


def pytorch_index(cuda: str) -> Index:
    mirror = os.environ.get("MATRIX_TORCH_INDEX")
    return Index(f"{mirror.rstrip('/')}/{cuda}") if mirror else _TorchBackend(cuda)


def _uv(
    cache: Cache, arguments: list[str], index: Index | None, say: Say | None = None, site: Site = _ANYWHERE
) -> str:
    from uv import find_uv_bin

    cache.store("uv").mkdir(mode=0o700, exist_ok=True)  # uv keeps whole URLs there
    cwd = site.project or "/"  # or else away from any project's uv settings
    env = {
        **os.environ,
        "UV_CACHE_DIR": str(cache.store("uv") / site.builds),
        "UV_NO_WRAP": "1",  # a URL on two lines would keep its token
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
        PROJECT_VARIABLE: cwd,
    }
    if site.replaces_pypi:  # to uv, a mirror of PyPI is stronger than the file's --index-url
        env = {name: value for name, value in env.items() if name not in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")}
    flags, variables = index.settings() if index else ([], {})
    env |= variables
    said = []
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            [find_uv_bin(), "pip", arguments[0], *flags, *arguments[1:]],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process,
        contextlib.ExitStack() as leaving,
    ):
        leaving.callback(process.kill)  # a stop must not leave it downloading
        for line in process.stderr or ():
            said.append(url_secrets.hidden(line.strip(" ×│├╰─▶\n")))
            if say and re.match(r"Downloading .*\(\d{3,}[.\d]*MiB\)|Building ", said[-1]):
                say(said[-1][0].lower() + said[-1][1:])
        if process.wait() == 0:
            output.seek(0)
            return output.read()
    message = " ".join(filter(None, said[-25:]))
    unreachable = re.search(r"network was disabled|could not be queried|Failed to fetch", message)
    kind = NoSolution if "No solution found" in message and not unreachable else InfraError
    raise kind(Redactor(env).name(message))


def resolve(
    cache: Cache,
    requirements: Sequence[str],
    options: Sequence[str],
    index: Index | None = None,
    *,
    site: Site = _ANYWHERE,
    files: Requirements | None = None,
    preferred: Sequence[str] = (),
    **lists: Sequence[str],
) -> list[str]:
    """Resolve to exact requirements. `lists` are uv's `constraints`, `overrides` and `excludes`."""
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        arguments = ["compile", "--no-header", "--no-annotate", "--quiet", *options]
        arguments += ["--emit-index-url", "--emit-find-links", "--emit-index-annotation"]
        arguments += [*_as_files(requirements, site, folder), *_as_options(lists, site, folder)]
        arguments += files.write_under(folder) if files else []
        if preferred:  # uv keeps to the versions that it finds in its output file
            Path(folder, "output.txt").write_text("\n".join(preferred))
            arguments += ["--output-file", os.path.join(folder, "output.txt")]
        try:
            said = _uv(cache, arguments, index, site=site)
        except InfraError as error:
            raise type(error)(re.sub(rf"(\.\./)*/?{re.escape(folder[1:])}", "", str(error))) from None
        return _pins_in(Path(folder, "output.txt").read_text() if preferred else said, site.project)


def _pins_in(compiled: str, project: str | None) -> list[str]:
    """Read uv's pins. Each is tied to its index, unless every node searches that or has a mirror of it."""
    locations = re.findall(r"^--(?:(?:extra-)?index-url|find-links) (.+)", compiled, re.M)
    searched = {project_sources.address(each, project) for each in locations}
    searched -= set(project_sources.indexes(project))
    pins: list[str] = []
    for line in compiled.splitlines():
        if origin := re.fullmatch(r" +# from (.+)", line):
            if project_sources.address(origin[1], project) not in searched:
                pins[-1] += FROM + origin[1]
        elif line and not line.startswith(("#", "--", " ")):
            pins.append(line)
    return pins


def _as_files(lines: Sequence[str], site: Site, folder: str) -> list[str]:
    """Write the lines into files. As arguments they would show a URL's secrets to the whole machine."""
    origins = {
        requirement.name: project_sources.expanded(line.partition(FROM)[2], site.project)
        for line in lines
        if FROM in line and (requirement := requirement_in(line))
    }
    files = {"requirements.txt": "\n".join(lines)}
    files |= {"pyproject.toml": project_sources.tying(origins, site.project)} if origins else {}
    return [_written(folder, name, text) for name, text in files.items() if text]


def _as_options(lists: Mapping[str, Sequence[str]], site: Site, folder: str) -> list[str]:
    lists = {**lists, "build-constraints": [f"torch=={site.torch}"] if site.torch else []}
    texts = {name: "\n".join(lines) for name, lines in lists.items() if lines}
    return [f"--{name}={_written(folder, f'{name}.txt', text)}" for name, text in texts.items()]


def _written(folder: str, name: str, text: str) -> str:
    Path(folder, name).write_text(text, encoding="utf-8")
    return os.path.join(folder, name)


def check_syntax(files: Requirements) -> None:
    """Have uv parse them offline, running nothing: it reads overrides, but resolves only those in use."""
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        overrides = [f"--overrides={path}" for path in files.write_under(folder) if os.path.isabs(path)]
        options = ["--offline", "--no-build", "--no-cache", "--python", sys.executable]
        try:
            _uv(Cache(Path(folder)), ["compile", *options, *overrides, "-"], None, site=Site(folder))
        except InfraError as error:
            if found := re.search(
                r"(?:Couldn't parse|Unexpected|Unsupported|Unrecognized|Expected) .*", str(error)
            ):
                message = found[0].replace(folder, "").replace(" cause: ", ": ").rstrip(" ^")
                # uv prints a file's path from the folder that it ran in.
                message = re.sub(r"`(?=[^`/][^`]*` at position)", "`/", message)
                raise InputError(re.sub(r" at position \d+", "", message)) from None


def for_python(version: str) -> list[str]:
    """Return the options to resolve for a Python that is not installed yet."""
    return ["--python", sys.executable, "--python-version", version]


def install(
    cache: Cache,
    lines: Sequence[str],
    options: Sequence[str],
    index: Index | None,
    say: Say,
    site: Site = _ANYWHERE,
) -> None:
    """Install the lines as a requirements file has them, with its options."""
    if not lines:
        return
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        files = [f"--requirements={file}" for file in _as_files(lines, site, folder)]
        arguments = ["install", "--no-deps", *options, *files, *_as_options({}, site, folder)]
        _uv(cache, arguments, index, say, site)


def installed(cache: Cache, python: str) -> list[str]:
    return _uv(cache, ["list", "--format", "freeze", "--python", python], None).split()


def find_torch(
    cache: Cache, condition: str, options: Sequence[str] = (), index: Index | None = None
) -> str | None:
    """Find the version that an index has for `torch<condition>`, on any Python."""
    for python in ("3.13", "3.12", "3.11", "3.14", "3.10", "3.9", "3.8", "3.7"):
        try:
            (pin,) = resolve(
                cache, [f"torch{condition}"], ["--no-deps", *for_python(python), *options], index
            )
        except NoSolution:
            continue
        return version_in(pin)
    return None


def version_in(pin: str) -> str:
    return pin.partition(FROM)[0].partition("==")[2]
