"""Where a conda channel is, and which channels a project's packages may come from."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from matrix.core.digests import digest
from matrix.core.errors import InfraError
from matrix.core.redaction import Redactor
from matrix.core.url_secrets import hidden
from matrix.spec import yamlfile
from matrix.spec.conda_needs import CondaPackages

FORGE = "conda-forge"
_USUAL_SERVER = "https://conda.anaconda.org/"
_DEFAULTS = "https://repo.anaconda.com/pkgs/main"
_OTHER_NAMES = {"pkgs/main": "defaults", _DEFAULTS: "defaults"}
_PUBLIC = ("defaults", "anaconda", "main", "pytorch", "pytorch-nightly", "nvidia")


def address(channel: str) -> str:
    """What rattler is given for it, secrets included."""
    if channel == FORGE:
        return os.environ.get("MATRIX_CONDA_CHANNEL", FORGE)
    if "${" in (expanded := os.path.expandvars(channel)):
        raise InfraError(f"the conda channel {hidden(channel)} needs a variable that is not set")
    return _DEFAULTS if channel == "defaults" else expanded


def key(channel: str) -> str:
    """Name it in a lock, which holds no secret."""
    return channel if is_public(channel) and "://" not in channel else digest(Redactor()(channel))


def is_public(channel: str) -> bool:
    """Whether its names are known to all, so that another channel's package of that name is the same one."""
    return _is_forge(channel) or channel.partition("/label/")[0] in _PUBLIC


def searched(conda: CondaPackages) -> list[str]:
    """The project's channels, and conda-forge at least last: no other has the later releases of torch."""
    return conda.places if any(map(_is_forge, conda.places)) else [*conda.places, FORGE]


def as_configured(conda: CondaPackages) -> CondaPackages:
    """Give each channel one spelling, and add those of the user's .condarc, as conda does."""
    file = Path(os.environ.get("CONDARC") or os.path.expanduser("~/.condarc"))
    data = yamlfile.load(file).data if file.is_file() else None
    settings: dict[str, Any] = data if isinstance(data, dict) else {}
    theirs = [each for each in settings.get("channels") or () if isinstance(each, str)]

    def spelt(channel: str) -> str:
        channel = channel.rstrip("/")
        if channel == address(FORGE).rstrip("/"):
            return FORGE
        if not channel.startswith(f"{_USUAL_SERVER}t/"):
            channel = channel.removeprefix(_USUAL_SERVER)
        channel = _OTHER_NAMES.get(channel, channel)
        if not channel or "://" in channel or is_public(channel):
            return channel
        # A private channel is listed by its name alone, and a stranger may own that name on the usual server.
        own = [each.rstrip("/") for each in theirs if each.rstrip("/").endswith(f"/{channel}")]
        server = (settings.get("custom_channels") or {}).get(channel) or settings.get("channel_alias")
        return own[0] if own else f"{server.rstrip('/')}/{channel}" if server else channel

    channels = [*conda.channels, *([] if "nodefaults" in conda.channels else theirs)]
    return CondaPackages(
        tuple(replace(need, channel=spelt(need.channel)) for need in conda.needs),
        tuple(dict.fromkeys(spelt(each) for each in channels if each != "nodefaults")),
        conda.variables,
    )


def _is_forge(channel: str) -> bool:
    return channel.rpartition("/")[2] == FORGE
