"""Wheels through uv."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matrix.environments.cache import Cache, Say
from matrix.errors import InfraError, InputError
from matrix.redaction import Redactor
from matrix.spec.requirements import PROJECT_VARIABLE, Requirements


class NoSolution(InfraError):
    """The index answered, and has nothing that fits."""


@dataclass(frozen=True)
class Index:
    """One that the user names: a URL, or a folder."""

    location: str
    alone: bool = False  # otherwise PyPI supplies what it lacks

    def settings(self) -> tuple[list[str], dict[str, str]]:
        """The address is in a variable, since an argument would show its password to the whole machine."""
        if os.path.isdir(self.location) and not os.path.isdir(os.path.join(self.location, "torch")):
            return ["--no-index"] * self.alone, {"UV_FIND_LINKS": self.location}
        return [], {"UV_DEFAULT_INDEX" if self.alone else "UV_INDEX": self.location}


class _TorchBackend(Index):
    """uv knows where PyTorch keeps each CUDA build, and which packages to take from there."""

    def settings(self) -> tuple[list[str], dict[str, str]]:
        return [], {"UV_TORCH_BACKEND": self.location}


def pytorch_index(cuda: str) -> Index:
    mirror = os.environ.get("MATRIX_TORCH_INDEX")
    return Index(f"{mirror.rstrip('/')}/{cuda}") if mirror else _TorchBackend(cuda)


def _uv(
    cache: Cache, arguments: list[str], index: Index | None, say: Say | None = None, cwd: str = "/"
) -> str:
    from uv import find_uv_bin

    env = {
        **os.environ,
        "UV_CACHE_DIR": str(cache.folder / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
        PROJECT_VARIABLE: cwd,
    }
    flags, variables = index.settings() if index else ([], {})
    env |= variables
    said = []
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            [find_uv_bin(), "pip", arguments[0], *flags, *arguments[1:]],
            env=env,
            cwd=cwd,  # a job's project, or else away from any project's uv settings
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
            said.append(line.strip(" ×│├╰─▶\n"))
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
    cwd: str = "/",
    files: Requirements | None = None,
    preferred: Sequence[str] = (),
    **lists: Sequence[str],
) -> list[str]:
    """Exact requirements. `lists` are uv's `constraints`, `overrides` and `excludes`."""
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        arguments = ["compile", "--no-header", "--no-annotate", "--quiet", *options]
        for name, lines in {"requirements": requirements, **lists}.items():
            if lines:
                Path(folder, f"{name}.txt").write_text("\n".join(lines))
                arguments += [f"--{name}"] * (name != "requirements") + [os.path.join(folder, f"{name}.txt")]
        arguments += files.write_under(folder) if files else []
        if preferred:  # uv keeps to the versions that it finds in its output file
            Path(folder, "output.txt").write_text("\n".join(preferred))
            arguments += ["--output-file", os.path.join(folder, "output.txt")]
        try:
            said = _uv(cache, arguments, index, cwd=cwd)
        except InfraError as error:
            raise type(error)(re.sub(rf"(\.\./)*/?{re.escape(folder[1:])}", "", str(error))) from None
        lines = Path(folder, "output.txt").read_text() if preferred else said
        return [line for line in lines.splitlines() if line and not line.startswith(("#", "--", " "))]


def check_syntax(files: Requirements) -> None:
    """Offline, and running nothing of the project's: uv reads overrides, but resolves only those in use."""
    with tempfile.TemporaryDirectory(prefix="matrix-uv-") as folder:
        overrides = [word for path in files.write_under(folder) for word in ("--overrides", path)]
        options = ["--offline", "--no-build", "--no-cache", "--python", sys.executable]
        try:
            _uv(Cache(Path(folder)), ["compile", *options, *overrides, "-"], None, cwd=folder)
        except InfraError as error:
            if found := re.search(
                r"(?:Couldn't parse|Unexpected|Unsupported|Unrecognized|Expected) .*", str(error)
            ):
                message = found[0].replace(folder, "").replace(" cause: ", ": ").rstrip(" ^")
                raise InputError(
                    re.sub(
                        r"`(?=[^`/][^`]*` at position)| at position \d+",
                        lambda m: "`/" * (m[0] == "`"),
                        message,
                    )
                ) from None


def for_python(version: str) -> list[str]:
    """Options to resolve for a Python that is not installed yet."""
    return ["--python", sys.executable, "--python-version", version]


def install(cache: Cache, pins: Sequence[str], options: Sequence[str], index: Index | None, say: Say) -> None:
    if pins:
        _uv(cache, ["install", "--no-deps", *options, "--", *pins], index, say)


def install_lines(
    cache: Cache, lines: Sequence[str], options: Sequence[str], index: Index | None, say: Say, cwd: str = "/"
) -> None:
    """As a requirements file has them, with its options."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        file.write("\n".join(lines))
        file.flush()
        _uv(cache, ["install", "--no-deps", *options, "-r", file.name], index, say, cwd)


def installed(cache: Cache, python: str) -> list[str]:
    return _uv(cache, ["list", "--format", "freeze", "--python", python], None).split()


def find_torch(
    cache: Cache, condition: str, options: Sequence[str] = (), index: Index | None = None
) -> str | None:
    """The version that an index has for `torch<condition>`, on any Python."""
    for python in ("3.13", "3.12", "3.11", "3.14", "3.10", "3.9", "3.8", "3.7"):
        try:
            (pin,) = resolve(
                cache, [f"torch{condition}"], ["--no-deps", *for_python(python), *options], index
            )
        except NoSolution:
            continue
        return pin.partition("==")[2]
    return None
