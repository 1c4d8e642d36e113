"""The command that gives the driver the Ray and the Python of the cluster that refused it."""

import json
import platform
import re
import shlex
import sys
from importlib import metadata
from urllib.parse import urlparse
from urllib.request import url2pathname

from packaging.requirements import Requirement

_PROJECT = "torch-dist-matrix"
_CLUSTERS = re.compile(r"cluster was started with:\s+Ray: (\d[\w.]*)\s+Python: (\d[\d.]*)")


def advice(error: str, own_ray: str) -> str | None:
    """Say how to mend Ray's complaint about versions. None for any other error."""
    if not (found := _CLUSTERS.search(error)):
        return None
    ray, python, own_python = found[1], found[2], platform.python_version()
    facts = f"it has Ray {ray} on Python {python}, and matrix has Ray {own_ray} on Python {own_python}."
    supported = next(
        r for r in map(Requirement, metadata.requires(_PROJECT) or ()) if r.name == "ray"
    ).specifier
    if not supported.contains(ray, prereleases=True):
        return (
            f"{facts} matrix works with ray{supported}. Use --address local, or restart the cluster after "
            f"this on each node:\n  pip install 'ray[default]=={own_ray}'"
        )
    uv = [sys.executable, "-m", "uv"]
    if python == own_python:
        install = [*uv, "pip", "install", "--python", sys.executable, f"ray=={ray}"]
        return f"{facts} To mend it:\n  {shlex.join(install)}"
    venv = f"~/matrix-py{python}"
    return (
        f"{facts} To mend it, run this and then use {venv}/bin/matrix:\n"
        f"  {shlex.join(uv)} venv --python {python} {venv} && "
        f"{shlex.join(uv)} pip install --python {venv} ray=={ray} {shlex.quote(_installed_from())}"
    )


def _installed_from() -> str:
    origin = json.loads(metadata.distribution(_PROJECT).read_text("direct_url.json") or "{}")
    url = urlparse(origin.get("url", ""))
    return url2pathname(url.path) if url.scheme == "file" else "PATH/TO/A/CLONE"
