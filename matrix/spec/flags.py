"""The options that stand for the keys of scenario.yaml, for a bare script or a job."""

import os
import re
import shlex

from matrix.core import placeholders
from matrix.core.errors import InputError
from matrix.spec import fields
from matrix.spec.handoff import WRITER
from matrix.spec.options import OPTIONS, Options
from matrix.spec.signature import split_pasted


def program(options: Options) -> dict[str, str]:
    """The key that names a job's program, with its value. Empty if the options name no job."""
    named = {"command": options.shell_command, "module": options.module, "pytest": options.pytest}
    given = {key: value for key, value in named.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(f'--{key}' for key in given)}")
    return given


def with_a_command(options: Options) -> Options:
    """With no scenario and no other job, what follows `--` is the command, and its words stay words."""
    if not options.args or options.scenarios or program(options):
        return options
    words, variables = list(options.args), []
    while words and (found := re.fullmatch(r"([A-Za-z_]\w*=)(.*)", words[0], re.S)):
        variables.append(found[1] + shlex.quote(found[2]))  # a name in quotes would set nothing
        del words[0]
    words = _without_a_runner(words)
    first = words[0] if words else ""
    if not first or first.startswith("-"):
        raise InputError("after `--`, name the program first, as in `-- torchrun train.py --lr 0.1`")
    if re.search(r"\s", first) and not os.path.exists(os.path.join(options.project or "", first)):
        raise InputError("after `--`, leave out the quotes around the command, or give it to --command")
    if first.endswith(".py") and "/" not in first:
        raise InputError(
            f"after `--`, name what starts it, as in `-- torchrun {first}` or `-- python {first}`"
        )
    return options.model_copy(update={"shell_command": " ".join([*variables, shlex.join(words)]), "args": ()})


def _without_a_runner(words: list[str]) -> list[str]:
    """`uv run` and its like would start the job in the project's own environment on both sides."""
    if words[1:2] != ["run"] or words[0] not in ("uv", "poetry", "conda", "mamba", "micromamba"):
        return words
    if not words[2:] or words[2].startswith("-"):
        raise InputError(
            f"after `--`, leave out `{words[0]} run` and its options: each side has its own environment"
        )
    return ["python", *words[2:]] if words[0] == "uv" and words[2].endswith(".py") else words[2:]


def words(options: Options) -> list[str]:
    """Spell those options for a command line."""
    keys = {name: option for name, option in OPTIONS.items() if option.is_scenario_key and name != "args"}
    flags = [word for name, option in keys.items() for word in option.words(getattr(options, name))]
    return [*flags, "--", *options.args] if options.args else flags


def scenario_keys(options: Options) -> dict[str, object]:
    signature: dict[str, object] = {**split_pasted(options.error)} if options.error is not None else {}
    signature |= options.model_dump(include={"output", "signal", "hang"}, exclude_defaults=True)
    requires = {"packages": list(options.package), "requirements": list(options.requirements)}
    keys = {
        "project": options.project,
        "link": list(options.link),
        "launch": options.launch,
        "args": list(options.args),
        "env": list(options.env),
        "params": _axes(options),
        "requires": {key: value for key, value in requires.items() if value},
        "error": signature,
        "handoff": _handoff(options),
    }
    given: dict[str, object] = {key: value for key, value in keys.items() if value}
    return program(options) | given | ({"needs_group": False} if options.no_group else {})


def _handoff(options: Options) -> dict[str, str]:
    given = {key: text for key in ("write", "read") if (text := getattr(options, key)) is not None}
    if len(given) == 1:
        raise InputError("--write and --read go together; give '' for one that adds no argument")
    return given


def _axes(options: Options) -> dict[str, list[str]]:
    """--param makes an axis of each placeholder that the other keys use."""
    handoff = _handoff(options)
    texts = [options.shell_command or "", *options.args, *options.env, *options.package, *handoff.values()]
    used, axes = placeholders.names_in(" ".join(texts)), dict[str, list[str]]()
    for name, _, values in (item.partition("=") for item in options.param):
        if name.strip() in used and not (handoff and name.strip() == WRITER):
            axes.setdefault(name.strip(), []).extend(fields.comma_list(values))
    return axes
