"""Commands whose flags and help come from the declarations in `spec/options.py`."""

from typing import Any

import click

from matrix.core.errors import InputError
from matrix.spec.option import RUNNING_COMMANDS
from matrix.spec.options import NO_OPTIONS, OPTIONS


class WithOptions(click.Command):
    """Its function gets its own parameters, and as `given` those of the declared options that were given."""

    def __init__(self, name: str, **keys: Any) -> None:
        super().__init__(name, **keys)
        self.title = "envs build" if name == "build" else name
        self._options = {key: each for key, each in OPTIONS.items() if self.title in each.commands}
        self._refused = {
            key: each
            for key, each in OPTIONS.items()
            if each.refusal and key not in self._options and self.title in RUNNING_COMMANDS
        }
        for key, option in (self._options | self._refused).items():
            if key == "scenarios":
                self.params.append(click.Argument([key], metavar="[SCENARIO]...", nargs=-1))
            elif key != "args":
                self.params.append(
                    click.Option(
                        [*filter(None, [option.short_flag]), option.flag, key],
                        metavar=option.metavar,
                        is_flag=option.metavar is None or None,  # False would make its value optional
                        multiple=option.many,
                        help=option.help + (f"  [default: {shown}]" if (shown := default_of(key)) else ""),
                        hidden=key in self._refused,
                    )
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args and "args" in self._options else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["args"] = tuple(args[split + 1 :])
        values = {key: ctx.params.pop(key) for key in {*self._options, *self._refused, "args"}}
        given = {key: values[key] for key in OPTIONS if values.get(key) not in (None, (), False)}
        given |= {key: False for key in given if OPTIONS[key].turns_off}
        for key in self._refused.keys() & given:
            raise InputError(self._refused[key].refusal)
        ctx.params["given"] = given
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        rest = "[-- COMMAND... | -- ARGS]" if self.title in RUNNING_COMMANDS else "[-- ARGS]"
        return [*super().collect_usage_pieces(ctx), *([rest] if "args" in self._options else [])]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                option = self._options.get(param.name or "")
                groups.setdefault(option.group if option else "Other options", []).append(record)
        widest = max(len(flags) for records in groups.values() for flags, _ in records)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl([(flags.ljust(widest), text) for flags, text in records])


def default_of(name: str) -> str | None:
    default = not OPTIONS[name].turns_off and getattr(NO_OPTIONS, name)
    return OPTIONS[name].shown_default or (str(default).removesuffix(".0") if default else None)
