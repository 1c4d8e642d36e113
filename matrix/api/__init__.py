"""The Python API."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from matrix.api import worker
from matrix.api.keywords import QualifyKeywords, RunKeywords, StrPath
from matrix.api.results import Qualification, Run, load
from matrix.core.errors import did_you_mean
from matrix.engine.progress import Listener
from matrix.reports.progress import shown
from matrix.spec.fields import as_list
from matrix.spec.options import OPTIONS, Given


def run(*scenarios: StrPath, progress: bool | Listener = False, **options: Unpack[RunKeywords]) -> Run:
    """Do what `matrix run` does, and return the run.

    `progress` is True to show it on standard error, or a function that is called with each `Progress`.
    """
    return load(_carry_out("run", scenarios, options, progress))


def qualify(
    *scenarios: StrPath, progress: bool | Listener = False, **options: Unpack[QualifyKeywords]
) -> Qualification:
    """Do what `matrix qualify` does, from the torch `from_` to the torch `to`, and return the answer.

    Of several targets, it is that of the newest go, or else of the newest. `load(folder, to)` has the others.
    """
    qualification = load(_carry_out("qualify", scenarios, options, progress)).qualification
    assert qualification is not None
    return qualification


def _carry_out(
    command: str, scenarios: tuple[StrPath, ...], keywords: Mapping[str, Any], progress: bool | Listener
) -> Path:
    given = _given(command, {"scenarios": scenarios or None, **keywords})
    with shown() if progress is True else contextlib.nullcontext(progress or None) as listener:
        return worker.call(command, given, listener)


def _given(command: str, keywords: Mapping[str, Any]) -> Given:
    """Turn keywords into the plain values of a command line, which a run knows how to mask and store."""
    names = {name.removeprefix("shell_"): name for name, each in OPTIONS.items() if command in each.commands}
    for key in (key for key in keywords if key not in names):
        raise TypeError(f"{command}() got an unexpected keyword argument '{key}'{did_you_mean(key, names)}")
    given = {names[key]: value for key, value in keywords.items() if value is not None}
    plain: Given = json.loads(json.dumps(given, default=_as_json), object_hook=_with_assignments)
    return plain


def _as_json(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return dict(value) if isinstance(value, Mapping) else list(value)


def _with_assignments(keys: dict[str, Any]) -> dict[str, Any]:
    for key in ("env", "param"):
        if isinstance(mapping := keys.get(key), dict):
            keys[key] = [f"{name}={each}" for name, value in mapping.items() for each in as_list(value)]
    return keys
