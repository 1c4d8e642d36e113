"""Writes docs/reference.md and matrix/api/keywords.py from the declarations of the commands and options."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from matrix.cli.main import commands
from matrix.cli.options import default_of
from matrix.core.text import listed
from matrix.spec.option import RUNNING_COMMANDS, Option
from matrix.spec.options import OPTIONS
from matrix.upgrade.outcome_table import RULINGS, TABLE

ROOT = Path(__file__).resolve().parent.parent
HOW = "Written by `.venv/bin/python scripts/reference.py`"
# The Python type of one value, by what the help calls it. All others are text.
TYPES = {
    None: "bool",
    **dict.fromkeys(("N", "N,..."), "int"),
    **dict.fromkeys(("S", "X"), "float"),
    **dict.fromkeys(("FILE", "DIR", "PATH", "TORCH"), "StrPath"),
}
DECISION_TABLE = """\
## The decision table

This table shows why [`qualify`](qualify.md#failures) judged a cell as it did. Find the old side's outcome in
the rows, and the target's in the columns. These are the outcomes that need explaining:

- **nothing** ended well but [did nothing](qualify.md#the-same-work), and **refused** is the verdict
  `unsupported`.
- **bug-** marks the scenario's documented bug, by how it showed. Plain **error**, **crash** and **hang** are
  undocumented, and a timeout counts as an error.
- **ruled-out** is excluded by the scenario's `requires`.
- **skipped** could not run on a backend or world size that you did not name, or its script chose another.
- **not-run** could not run on what you named, or the tool failed or was stopped.
"""
RULINGS_IN_WORDS = """\
NO is a `regression`, ? is `unjudged`, alt is a `changed-failure` and drop is `dropped`. NEW is a
`new-failure` that blocks the upgrade, and new is one that does not.
"""


def every_command(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        if isinstance(command, click.Group):
            yield from every_command(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def table(*rows: list[str]) -> list[str]:
    lines = ["| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in rows]
    return [lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""]


def about_a_command(title: str, command: click.Command) -> list[str]:
    context = click.Context(command)
    lines = [
        f"### matrix {title}",
        "",
        f"`matrix {title} {' '.join(command.collect_usage_pieces(context))}`",
        "",
    ]
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_an_example = paragraph.startswith("\b")
        text = re.sub("(?m)^  ", "", paragraph.lstrip("\b\n"))
        lines += ["```sh", text, "```", ""] if is_an_example else [paragraph, ""]
    declared = {name for name, option in OPTIONS.items() if title in option.commands}
    flags = (each for each in command.params if isinstance(each, click.Option) and each.name not in declared)
    own = [each.get_help_record(context) for each in flags]
    if rows := [[f"`{spelt}`", text] for spelt, text in filter(None, own)]:
        lines += table(["Option", "Meaning"], *rows)
    return lines + (["It takes [the options below](#options) that are for it.", ""] if declared else [])


def about_an_option(name: str, option: Option) -> list[str]:
    flags = ", ".join(filter(None, [option.short_flag, option.flag]))
    spelt = flags if flags == option.metavar else f"{flags} {option.metavar or ''}".strip()
    lacking = [each for each in RUNNING_COMMANDS if each not in option.commands]
    others = [each for each in option.commands if each not in RUNNING_COMMANDS]
    if len(lacking) > 1:
        notes = [f"Only for {listed(f'`{each}`' for each in option.commands)}."]
    else:
        notes = [f"Not for `{each}`." for each in lacking]
        notes += [f"Also for {listed(f'`{each}`' for each in others)}."] if others else []
    notes += ["It can be repeated."] if option.many and flags.startswith("-") and flags != "--" else []
    key = f"`{name.removeprefix('shell_')}`" + (" ✓" if option.in_config else "")
    return [f"`{spelt}`", key, default_of(name) or "", " ".join([option.help, *notes])]


def reference() -> str:
    lines = ["# Reference", "", f"{HOW}. `matrix COMMAND --help` says the same.", ""]
    lines += ["`matrix -v COMMAND`, or `--verbose`, logs what each process is doing on standard error.", ""]
    lines += ["## Commands", ""]
    for title, command in every_command(commands):
        lines += about_a_command(title, command)
    lines += ["## Options", ""]
    lines += [
        f"These are for {', '.join(f'`{each}`' for each in RUNNING_COMMANDS)}, unless they say otherwise. "
        "The key is an option's keyword in [Python](python.md). A key with ✓ can stand in a config file.",
        "",
    ]
    for group in dict.fromkeys(option.group for option in OPTIONS.values()):
        rows = [about_an_option(name, option) for name, option in OPTIONS.items() if option.group == group]
        lines += [f"### {group}", "", *table(["Option", "Key", "Default", "Meaning"], *rows)]
    return "\n".join([*lines, DECISION_TABLE, *decision_table(), RULINGS_IN_WORDS])


def decision_table() -> list[str]:
    signs = {ruling: sign for sign, ruling in RULINGS.items()}
    rows = ([f"**{old.value}**", *map(signs.__getitem__, row.values())] for old, row in TABLE.items())
    return table(["Old side", *(kind.value for kind in TABLE)], *rows)


def keyword(name: str, option: Option) -> str:
    kind = TYPES.get(option.metavar, "str")
    if name in ("torch", "backends", "metrics"):  # which can be defined in full, as in a config file
        kind += " | Mapping[str, Any]"
    if option.many:
        kind = f"{kind} | Sequence[{kind}]" if name == "to" else f"Sequence[{kind}]"
    if option.many and "=" in (option.metavar or ""):
        kind += " | Mapping[str, Any]"
    return f"    {name.removeprefix('shell_')}: {kind}"


def keywords() -> str:
    lines = [f'"""The keywords of the Python API. {HOW}."""', ""]
    lines += ["from collections.abc import Mapping, Sequence", "from os import PathLike"]
    lines += ["from typing import Any, TypedDict", "", "StrPath = str | PathLike[str]"]
    classes = {
        "_Shared(TypedDict": {"run", "qualify"},
        "RunKeywords(_Shared": {"run"},
        "QualifyKeywords(_Shared": {"qualify"},
    }
    for head, takers in classes.items():
        lines += ["", "", f"class {head}, total=False):"]
        lines += [
            keyword(name, option)
            for name, option in OPTIONS.items()
            if {"run", "qualify"} & set(option.commands) == takers and name != "scenarios"
        ]
    return "\n".join(lines) + "\n"


def files() -> dict[Path, str]:
    return {ROOT / "docs" / "reference.md": reference(), ROOT / "matrix" / "api" / "keywords.py": keywords()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
