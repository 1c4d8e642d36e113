"""A YAML file as plain data that remembers its lines.

Every scalar stays text until a field gives it a type, so `2.10` is never 2.1, nor `no` a boolean.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer, ComposerError
from yaml.constructor import ConstructorError

from matrix.core import limits
from matrix.core.errors import InputError
from matrix.core.text import read_text

Location = tuple[str | int, ...]
_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{name}" for name in ("str", "null", "merge"))
_CURLY_QUOTES = {"“": "”", "‘": "’", "„": "“"}


class Quoted(str):
    """Text that was written in quotes."""


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    root: yaml.Node | None = None  # None: it is not from a file

    def place(self, location: Location) -> str:
        """The file and the line of the nearest thing to `location` that was written."""
        if self.root is None:
            return self.name
        written = node = self.root
        for step in location:
            if isinstance(node, yaml.MappingNode):
                inside = {key.value: (key, value) for key, value in node.value}
            else:
                inside = {
                    at: (item, item) for at, item in enumerate(node.value) if isinstance(item, yaml.Node)
                }
            if step not in inside:
                break
            written, node = inside[step]
        return f"{self.name}:{written.start_mark.line + 1}"


def load(path: Path) -> Document:
    # Pasting from a web page or a chat brings code fences.
    text = re.sub(r"(?m)^```\w* *$", "", read_text(path, limits.YAML_BYTES).rstrip("\x1a"))
    try:
        roots: list[Any] = [root for root in yaml.compose_all(text, _Loader) if root.tag != _NULL]
        if len(roots) > 1:
            raise _refusal(roots[1], "a second YAML document starts here; a file holds one")
        data = _Loader("").construct_document(roots[0]) if roots else None
        return Document(str(path), data, *roots)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(path, text, error)) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML text: {str(error).splitlines()[0]}") from None


def _explain(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    lines = text.split("\n")
    number = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    line, hint = lines[number], ""
    if isinstance(error, (ComposerError, ConstructorError)):
        return f"{path}:{number + 1}: {error.problem}"
    if re.match(r" *\t", line):
        hint = "; indent with spaces, not tabs"
    elif re.search(r"[:-] +[>|*&%@`!{]|: .*: ", line):
        hint = "; put the value in quotes"
    elif error.context_mark and error.context_mark.line != number:
        hint = f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return f"{path}:{number + 1}: not valid YAML: {error.problem}{hint}"


def _refusal(at: Any, cause: str) -> ComposerError:
    return ComposerError(problem=cause, problem_mark=at.start_mark)


class _Loader(Composer, yaml.CSafeLoader):
    """PyYAML's safe loader, held to our limits. Its composer in C could not be, so Python's is used."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)
        self._depth = self._values = 0
        self._sizes: dict[str, int] = {}  # of each finished anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        is_key = parent is not None and parent.id == "mapping" and index is None
        if is_key and not isinstance(event, yaml.ScalarEvent):
            raise _refusal(event, "a key must be plain text")
        if is_alias and event.anchor not in self._sizes:
            raise _refusal(event, f"*{event.anchor} names no finished anchor; put text in quotes")
        if not is_alias and event.tag not in (None, _TEXT):
            raise _refusal(event, f"YAML tags such as {event.tag} are not read; put the value in quotes")
        if self._depth > limits.YAML_DEPTH:
            raise _refusal(event, f"nested deeper than the limit of {limits.YAML_DEPTH} levels")
        before = self._values
        self._values += self._sizes[event.anchor] if is_alias else not is_key
        if self._values > limits.YAML_VALUES:
            raise _refusal(event, f"more than the limit of {limits.YAML_VALUES:,} values, aliases expanded")
        if not is_alias:  # YAML lets an anchor be given again, and PyYAML does not
            self.anchors.pop(event.anchor, None)
            self._sizes.pop(event.anchor, None)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not is_alias:
            self._sizes[event.anchor] = self._values - before
        if node.tag == (_NULL if is_key else _MERGE):
            node.tag = _TEXT
        if not is_alias and event.tag:
            node.style = '"'
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key, _ in node.value:
            if key.value in lines and key.tag != _MERGE:
                raise _refusal(key, f"'{key.value}' is given twice (first on line {lines[key.value]})")
            lines[key.value] = key.start_mark.line + 1
        return node


def _text(loader: _Loader, node: Any) -> str:
    value = loader.construct_scalar(node)
    if node.style:
        return Quoted(value)
    if len(value) > 1 and _CURLY_QUOTES.get(value[0]) == value[-1]:
        return Quoted(value[1:-1])  # quotes that an editor made typographic
    return value


_Loader.add_constructor(_TEXT, _text)
