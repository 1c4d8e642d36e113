"""Scenario keys that are given on the command line, for a bare script or a job."""

from matrix.core import placeholders
from matrix.core.errors import InputError
from matrix.spec import fields
from matrix.spec.handoff import WRITER
from matrix.spec.options import Options
from matrix.spec.signature import split_pasted

# The flag of each key that has a value, or several.
_FLAGS = {
    name: f"--{name}"
    for name in "module pytest project link name error output signal launch env package".split()
}
_FLAGS = {"shell_command": "--command", **_FLAGS, "requirements": "-r"}


class ScenarioFlags(fields.Model):
    shell_command: str | None = None
    module: str | None = None
    pytest: str | None = None
    project: str | None = None
    link: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    name: str | None = None
    error: str | None = None
    output: str | None = None
    signal: str | None = None
    hang: bool = False
    no_group: bool = False
    launch: str | None = None
    env: tuple[str, ...] = ()
    package: tuple[str, ...] = ()
    write: str | None = None
    read: str | None = None
    args: tuple[str, ...] = ()
    param: tuple[str, ...] = ()  # it makes an axis of each that the other keys use

    @classmethod
    def among(cls, options: Options) -> "ScenarioFlags":
        return cls(**{name: value for name, value in options.given().items() if name in cls.model_fields})

    @property
    def program(self) -> dict[str, str]:
        """Empty unless they name a job."""
        named = {"command": self.shell_command, "module": self.module, "pytest": self.pytest}
        given = {key: value for key, value in named.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(f'--{key}' for key in given)}")
        return given

    def flags(self) -> list[str]:
        words = []
        for name, flag in _FLAGS.items():
            for value in fields.as_list(getattr(self, name) or ()):
                words += [flag, value]
        words += [word for key, text in self._handoff().items() for word in (f"--{key}", text)]
        words += ["--hang"] * self.hang + ["--no-group"] * self.no_group
        return words + (["--", *self.args] if self.args else [])

    def scenario_keys(self) -> dict[str, object]:
        signature: dict[str, object] = {**split_pasted(self.error)} if self.error is not None else {}
        signature |= {key: value for key in ("output", "signal") if (value := getattr(self, key)) is not None}
        signature |= {"hang": True} if self.hang else {}
        requires = {"packages": list(self.package), "requirements": list(self.requirements)}
        keys = {
            "project": self.project,
            "link": list(self.link),
            "launch": self.launch,
            "args": list(self.args),
            "env": list(self.env),
            "params": self._axes(),
            "requires": {key: value for key, value in requires.items() if value},
            "error": signature,
            "handoff": self._handoff(),
        }
        given: dict[str, object] = {key: value for key, value in keys.items() if value}
        return self.program | given | ({"needs_group": False} if self.no_group else {})

    def _handoff(self) -> dict[str, str]:
        given = {key: text for key in ("write", "read") if (text := getattr(self, key)) is not None}
        if len(given) == 1:
            raise InputError("--write and --read go together; give '' for one that adds no argument")
        return given

    def _axes(self) -> dict[str, list[str]]:
        used = placeholders.names_in(
            " ".join(
                [self.shell_command or "", *self.args, *self.env, *self.package, *self._handoff().values()]
            )
        )
        axes: dict[str, list[str]] = {}
        for name, _, values in (item.partition("=") for item in self.param):
            if name.strip() in used and not (self._handoff() and name.strip() == WRITER):
                axes.setdefault(name.strip(), []).extend(fields.comma_list(values))
        return axes
