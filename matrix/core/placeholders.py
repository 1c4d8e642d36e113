"""`{rank}` and its kin in a scenario's `args` and `env`."""

import re
import shlex
from collections.abc import Mapping

PER_ATTEMPT = frozenset({"rank", "local_rank", "master_port"})
BUILT_IN = PER_ATTEMPT | {"world_size", "backend", "device"}
# A param may bear one of these names, and then wins.
OF_A_JOB = frozenset({"master_addr", "nodes", "node_rank", "local_world_size", "project"})
_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
# An escaped character, a comment, or a string in either kind of quotes.
_SHELL_SPAN = re.compile(r"""(\\.|(?<!\S)#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*")""", re.S)


def names_in(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def split(text: str) -> list[str]:
    """The parts around the placeholders."""
    return _PLACEHOLDER.split(text)[::2]


def without(text: str) -> str:
    return "".join(split(text))


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put the values in. Other braces, as in JSON, stay as they are."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def fill_command(command: str, values: Mapping[str, str]) -> str:
    """The shell takes each value as text, whether or not the user put its placeholder in quotes."""
    spans = []
    for number, span in enumerate(_SHELL_SPAN.split(command)):
        mark = span[0] if number % 2 else ""
        words = {name: _shell_text(value, within=mark) for name, value in values.items()}
        spans.append(span if mark in ("\\", "#") else fill(span, words))
    return "".join(spans)


def _shell_text(value: str, within: str) -> str:
    word = shlex.quote(value)
    return word if word == value else f"{within}{word}{within}"
