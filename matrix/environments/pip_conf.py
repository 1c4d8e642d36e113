"""The indexes that this machine's pip would use. uv reads neither pip's files nor its variables."""

import configparser
import os
import sys
from pathlib import Path

from matrix.core.errors import InputError
from matrix.spec.declared import Indexes
from matrix.spec.needs import as_path

_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")


def indexes() -> Indexes:
    settings = _settings()
    default, extra, links, none, hosts = (settings.get(key, "").split() for key in _KEYS)
    flags = [f"--allow-insecure-host={host}" for host in hosts]
    flags += ["--no-index"] if none and none[0].lower() in ("1", "true", "yes", "on") else []
    return Indexes(next(iter(default), None), _present(extra), _present(links), tuple(flags))


def _present(places: list[str]) -> tuple[str, ...]:
    """pip passes over a folder that is not there, and uv would stop."""
    return tuple(place for place in places if os.path.exists(as_path(place) or "/"))


def _settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = lambda key: key.lower().replace("_", "-")  # type: ignore[assignment, method-assign]
    try:
        parser.read(_files(), encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise InputError(f"cannot read pip's settings: {str(error).splitlines()[0]}") from None
    settings = {
        key: value for name in ("global", "install") if name in parser for key, value in parser[name].items()
    }
    variables = {key: os.environ.get(f"PIP_{key.upper().replace('-', '_')}") for key in _KEYS}
    return settings | {key: value for key, value in variables.items() if value}


def _files() -> list[Path]:
    """In pip's order, the weakest first."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    shared = [Path(folder, "pip") for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    own = [Path.home() / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "pip")]
    folders = [*shared, Path("/etc"), *([] if named and os.path.exists(named) else own), Path(sys.prefix)]
    return [*(folder / "pip.conf" for folder in folders), *([Path(named)] if named else [])]
