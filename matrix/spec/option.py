"""What the declaration of an option says beside its type, and what follows from that."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from matrix.spec.fields import as_list

RUNNING_COMMANDS = ("run", "plan", "envs build", "qualify", "bisect")
_PATHS = ("FILE", "DIR", "TORCH", "SCENARIO")


@dataclass(frozen=True)
class Option:
    """The defaults suit a setting: every running command takes it, as does a config file."""

    group: str  # its heading in the help
    metavar: str | None  # None for a switch
    help: str
    flag: str = ""  # empty: its name, with dashes
    short_flag: str | None = None
    many: bool = False  # it can be given several times
    shown_default: str | None = None  # where the value is filled in later
    commands: tuple[str, ...] = RUNNING_COMMANDS
    refusal: str | None = None  # what the other running commands say to it
    in_config: bool = True
    rerun: bool = True  # the command that runs one cell again repeats it
    is_scenario_key: bool = False  # it says of a job or a bare script what scenario.yaml would
    turns_off: bool = False  # a switch that is on until its flag is given

    @property
    def is_a_path(self) -> bool:
        """Whether its value may be relative to the working folder."""
        return self.metavar in _PATHS

    def words(self, value: object) -> list[str]:
        """Spell a value of it for a command line."""
        if self.metavar is None:
            return [self.flag] if bool(value) != self.turns_off else []
        return [word for item in as_list(value) if item is not None for word in (self.flag, str(item))]


def declare(*parts: Any, default: Any = ..., **keys: Any) -> Any:
    """Make a field of `Options` from the arguments of an `Option`. By default it is off, empty or None."""
    option = Option(*parts, **keys)
    usual = option.turns_off if option.metavar is None else () if option.many else None
    field: Any = Field(usual if default is ... else default)
    field.metadata.append(option)
    return field
