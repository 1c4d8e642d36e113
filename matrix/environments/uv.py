"""Running uv."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from matrix.core import url_secrets
from matrix.core.errors import InfraError
from matrix.core.redaction import Redactor
from matrix.environments.cache import Say
from matrix.spec.needs import PROJECT_VARIABLE


class NoSolution(InfraError):
    """The index answered, and has nothing that fits."""


class Unreachable(InfraError):
    """An index did not answer, so another try may go better."""


def run(
    arguments: Sequence[str], folder: str | Path, variables: Mapping[str, str | None], say: Say | None = None
) -> str:
    """Run it in that folder, and return what it prints. A variable that is None is unset."""
    from uv import find_uv_bin

    ours = {
        "UV_NO_WRAP": "1",  # a URL on two lines would keep its token
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
        PROJECT_VARIABLE: str(folder),
    }
    env = {name: value for name, value in {**os.environ, **ours, **variables}.items() if value is not None}
    said = []
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            [find_uv_bin(), *arguments],
            env=env,
            cwd=folder,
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
    first = next((at for at, line in enumerate(said) if line.startswith("error:")), 0)
    message = " ".join(filter(None, [*said[first : first + 4], *said[first + 4 :][-25:]]))
    kind = NoSolution if "No solution found" in message else InfraError
    if re.search(r"network was disabled|could not be queried|Failed to fetch", message):
        kind = Unreachable
    raise kind(Redactor(env).name(message))
