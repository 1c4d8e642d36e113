"""The keys of scenario.yaml, and a scenario as the planner gets it."""

import itertools
import math
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from matrix.core import limits, placeholders
from matrix.core.errors import InputError, did_you_mean
from matrix.core.place import Params, ScenarioName, Selector
from matrix.spec import fields, yamlfile
from matrix.spec.bundle import Bundle
from matrix.spec.differences import Differences
from matrix.spec.expectations import Expectations
from matrix.spec.fields import Counts, Lowercase, Model, Phrase, Phrases, Releases, Words
from matrix.spec.handoff import FOLDER, WRITER, Handoff
from matrix.spec.numbers import Metric, Metrics, Percentage, Steps
from matrix.spec.programs import PROGRAMS, Program, Script
from matrix.spec.project import Project
from matrix.spec.shell import Shell
from matrix.spec.signature import Signatures

DEFAULT_TIMEOUT = 60.0
Grid = dict[str, Annotated[fields.Values, Field(min_length=1)]]


def _release(text: str) -> str:
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", text):
        raise ValueError(f"'{text}' is not a release such as 2.7")
    return text


class Requires(Model):
    torch: Releases | None = None
    """A condition on the release. Any other cell is `not-applicable`."""
    backends: Annotated[Words, Field(min_length=1)] | None = None
    """The backends on which the scenario applies."""
    world_size: Counts | None = None
    """A condition on the number of ranks."""
    nodes: Counts | None = None
    """A condition on the number of nodes."""
    gpus_per_rank: Annotated[int, Field(ge=1, le=64)] = 1
    """The GPUs that each rank needs, or the cell is `untested`. Giving it rules out `nccl-shared`."""
    tools: Phrases = ()
    """The programs that must be on `PATH`. Without them the cell is `untested`."""
    packages: fields.Packages = ()
    """Packages to install beside torch, each a requirement or `{spec, no_deps, build_isolation}`."""
    requirements: fields.Paths = ()
    """Files that list its packages: pip's requirements, a lock, a pyproject.toml or conda's."""


class Brings(Model):
    """The releases, backends and world sizes that show a bug, where the default ones do not."""

    torch: Phrases = ()
    backends: Words = ()
    world_sizes: Annotated[tuple[fields.Size, ...], BeforeValidator(fields.comma_list)] = ()


class Claim(Model):
    """An entry of `affects`, `refuses` or `unaffected`."""

    torch: Releases | None = None
    """A condition on the release."""
    backends: Words | None = None
    """The backends that the claim covers."""
    world_size: Counts | None = None
    """A condition on the number of ranks."""
    nodes: Counts | None = None
    """A condition on the number of nodes."""
    written_by: Releases | None = None
    """A condition on the release that wrote the checkpoint."""
    params: dict[str, fields.Chosen] = {}  # tuples, once its Definition has been read
    """The values of parameters that the claim covers."""
    evidence: Annotated[Literal["measured", "reported"], Lowercase] = "measured"
    """`reported` says that the claim was not `measured`, so no verdict is expected."""
    intermittent: bool = False
    """The bug shows only sometimes, so no verdict is expected."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"torch": data} if isinstance(data, str) else data

    @cached_property
    def selector(self) -> Selector:
        return Selector(None, self.params, self.backends, self.world_size, self.nodes)


Claims = Annotated[tuple[Claim, ...], BeforeValidator(fields.as_list)]


class Definition(Model):
    """One row of the table: a scenario's own keys, or a variant's laid over them."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Phrase] = Field(init=False)  # the key of any other program than a script

    title: Phrase
    """What the scenario is about, in one line."""
    source: Phrase | None = None
    """The link to the bug's public report."""
    notes: Phrase | None = None
    """Anything else that a reader should know."""
    tags: Words = ()
    """The words by which `--tag` and `--skip-tag` choose it."""
    role: Annotated[Literal["control", "workaround"], Lowercase] | None = None
    """What a variant is for: `control` or `workaround`."""
    instead: Phrase | None = None
    """What to change in a job, to avoid the bug or to keep the old behaviour."""
    changed_in: Annotated[Phrase, AfterValidator(_release)] | None = None
    """The release that changed this on purpose. It is then no bug, and plays no part in a decision."""
    api: fields.Phrases = ()
    """What such a change is about, as in `torch.load(weights_only)`, for the advice of a scan."""
    handled_by: Phrase | None = None
    """A call which shows that a package has adapted to that change, so that a scan does not report it."""
    incidental: Words = ()
    """The calls and options of a catalogue entry that a job need not have to reach its bug."""
    script: Phrase = "repro.py"
    """The file to run. A job has `command`, `module` or `pytest` in its place."""
    project: Phrase | None = None
    """The folder that a job runs in a copy of. By default it is the scenario's own."""
    link: fields.Paths = ()
    """The paths in the project that are used in place, and not copied."""
    args: fields.Arguments = ()
    """The program's arguments, which may hold placeholders."""
    env: fields.Variables = {}
    """The program's variables, which may hold placeholders. They are set before torch is imported."""
    params: Annotated[tuple[Grid, ...], BeforeValidator(fields.as_list)] = ()
    """Names, each with a list of values. Each combination is a cell. A list of such mappings adds up."""
    listed_params: Words = ()
    """The parameters whose values the script lists itself."""
    share_group: bool = False
    """The script can run many cells in one process group."""
    group_by: Phrase | None = None
    """The parameter by which reports gather cells into findings, such as `op`."""
    launch: Annotated[Literal["ranks", "self"], Lowercase] = "ranks"
    """`ranks` starts the script once for each rank, and `self` once in all. Unset, the tool finds out."""
    needs_group: bool = True
    """`false` says that the script rightly forms no process group, so that its pass is evidence."""
    fresh: bool = False
    """Start each rank as a new interpreter, as `--fresh` does."""
    timeout: fields.Seconds = DEFAULT_TIMEOUT
    """The time limit of one attempt, in seconds. A job has other defaults."""
    requires: Requires = Field(default_factory=Requires)
    """Where the scenario applies, and what it needs."""
    brings: Brings = Field(default_factory=Brings)
    """The `torch`, `backends` and `world_sizes` to add to the default ones, for this scenario alone."""
    steps: Steps | None = None
    """End the program cleanly after so many optimizer steps, as `--steps` does."""
    watch: bool = True
    """`false` leaves its training unwatched, as `--no-watch` does."""
    metrics: Metrics = {}
    """The series that must survive an upgrade: a list of names, or `{NAME: {pattern, rtol, atol}}`."""
    max_slowdown: Percentage | None = None
    """A slowdown above this percentage, such as `10%`, blocks an upgrade."""
    max_memory_growth: Percentage | None = None
    """A growth of peak memory above this percentage, or a new leak, blocks an upgrade."""
    handoff: Handoff | None = None
    """How the program saves a checkpoint, and resumes from one."""
    require_rollback: bool = False
    """A checkpoint that the old side cannot read blocks an upgrade."""
    error: Signatures = ()
    """The signature of the documented bug, or a list of alternatives."""
    difference: Differences = ()
    """The difference that an entry of the catalogue makes to a training, or a list of alternatives."""
    unsupported: Signatures = ()
    """The signatures of a clean refusal."""
    affects: Claims | None = None
    """The claims that expect `reproduced`. An empty list means that it must pass everywhere."""
    refuses: Claims = ()
    """The claims that expect `unsupported`, where `affects` does not cover the cell."""
    unaffected: Claims = ()
    """The claims that expect `passed`, where neither of the other lists covers the cell."""
    expectations: Phrase | None = None
    """The CSV file that holds its measured verdicts."""
    variants: dict[str, dict[str, Any] | None] = {}
    """Each variant's name, with the keys that it replaces. Its `requires` and `env` are merged instead."""

    @classmethod
    def known_keys(cls) -> list[str]:
        return list({**cls.model_fields, **PROGRAMS})

    @property
    def program(self) -> Program:
        key, target = next(iter(self.__pydantic_extra__.items()), (Script.key, self.script))
        return PROGRAMS[key](target, self.args, self.launch if "launch" in self.model_fields_set else None)

    @property
    def claims(self) -> tuple[Claim, ...]:
        return (*(self.affects or ()), *self.refuses, *self.unaffected)

    @property
    def texts(self) -> tuple[str, ...]:
        """All in which placeholders are filled."""
        added = (*self.handoff.write, *self.handoff.read) if self.handoff else ()
        return (*self.program.texts, *added, *self.env.values())

    @property
    def settings(self) -> tuple[str, ...]:
        """The texts with placeholders that hold for a whole process."""
        return (self.program.target, *self.env.values(), *(each.spec for each in self.requires.packages))

    @property
    def has_checks(self) -> bool:
        return bool(self.program.check_param or self.share_group or self.listed_params)

    @property
    def is_gated(self) -> bool:
        return (self.max_slowdown, self.max_memory_growth) != (None, None)

    @property
    def may_hang(self) -> bool:
        return any(signature.describes_a_hang for signature in self.error)

    @property
    def can_share_a_group(self) -> bool:
        """Output, numbers and a rank's own arguments belong to a process, and not to one of its checks."""
        return self.share_group and not (
            self.metrics
            or self.is_gated
            or any(signature.output for signature in (*self.error, *self.unsupported))
            or any(placeholders.PER_ATTEMPT.intersection(placeholders.names_in(each)) for each in self.args)
        )

    @model_validator(mode="after")
    def _can_have_checks(self) -> "Definition":
        program = self.program
        for key in ("share_group", "listed_params"):
            if getattr(self, key) and (self.handoff or program.check_param or program.starts_own_ranks):
                raise ValueError(f"{key} is for a program that runs on each rank, without handoff or pytest")
        names = [*(name for grid in self.params for name in grid), *self.listed_params]
        if self.share_group and not names:
            raise ValueError("share_group needs params or listed_params, which tell its checks apart")
        if self.group_by and self.group_by not in (*names, program.check_param):
            raise ValueError(f"group_by: '{self.group_by}' is no param{did_you_mean(self.group_by, names)}")
        for name in self.listed_params:
            if names.count(name) > 1 or name in placeholders.BUILT_IN or not name.isidentifier():
                raise ValueError(f"listed_params: '{name}' is taken, or cannot be the name of a parameter")
            if any(name in placeholders.names_in(text) for text in self.settings):
                raise ValueError(f"{{{name}}} can stand only in args, since the script lists its values")
        return self

    @model_validator(mode="after")
    def _has_one_program(self) -> "Definition":
        if len(named := [key for key in PROGRAMS if key in self.model_fields_set]) > 1:
            raise ValueError(f"it can have only one of {' and '.join(named)}")
        return self

    @model_validator(mode="after")
    def _hands_something_over(self) -> "Definition":
        if self.handoff and self.program.check_param:
            raise ValueError("a test suite cannot write and read a checkpoint; name a command or a script")
        if self.handoff and not any(FOLDER in placeholders.names_in(text) for text in self.texts):
            raise ValueError(
                f"nothing tells the job where its checkpoint goes: put {{{FOLDER}}} in the arguments, "
                f"as in --write '--save {{{FOLDER}}}' --read '--resume {{{FOLDER}}}'"
            )
        return self

    @model_validator(mode="after")
    def _names_resolve(self) -> "Definition":
        reserved = placeholders.BUILT_IN | ({FOLDER, WRITER} if self.handoff else set())
        known = {name: set[str]() for grid in self.params for name in grid}
        for name, values in (item for grid in self.params for item in grid.items()):
            known[name].update(values)
            if name in reserved or not re.fullmatch(r"[A-Za-z_]\w*", name):
                raise ValueError(f"params: '{name}' cannot be the name of a parameter")
        if sum(math.prod(map(len, grid.values())) for grid in self.params) > limits.CELLS:
            raise ValueError(f"params: more combinations than the limit of {limits.CELLS:,} cells")
        for spec in filter(placeholders.names_in, (package.spec for package in self.requires.packages)):
            used = [name for name in dict.fromkeys(placeholders.names_in(spec)) if name in known]
            for chosen in itertools.product(*(known[name] for name in used)):
                fields.check_requirement(placeholders.fill(spec, dict(zip(used, chosen, strict=True))))
        names = reserved | set(known) | (placeholders.OF_A_JOB if self.program.is_a_job else set())
        names |= set(self.listed_params)
        for text in self.texts:
            for name in set(placeholders.names_in(text)) - names:
                if hint := did_you_mean(name, names):
                    raise ValueError(f"unknown placeholder {{{name}}} in '{text}'{hint}")
        for claim, name in [(each, key) for each in self.claims for key in each.params]:
            if name in (self.program.check_param, *self.listed_params):  # its values show only when it runs
                values = claim.params[name]
                claim.params[name] = (values,) if isinstance(values, str) else values
                continue
            claim.params[name] = fields.values_among(claim.params[name], known.get(name, ()))
            for value in set(claim.params[name]) - known.get(name, set()):
                raise ValueError(f"an entry names {name}={value}, which is not among the params")
        return self


@dataclass(frozen=True, eq=False)
class Scenario:
    name: ScenarioName
    definition: Definition
    bundle: Bundle
    selector: tuple[str, ...]  # the arguments of `matrix run` that pick this row alone
    origin: str  # the file, for messages
    shell: Shell | None = None  # only a bare script has one
    project: Project | None = None  # only a job has one. Its bundle then has only what reports quote
    requirements: tuple[Path, ...] = ()
    built_in: bool = False  # it is from the catalogue
    expectations: Expectations | None = None
    tolerance: Metric = field(default_factory=Metric)  # for its training, from --rtol and --atol

    @property
    def is_watched(self) -> bool:
        """The catalogue's scripts, and checks, say for themselves whether their numbers are right."""
        return self.definition.watch and not (self.built_in or self.definition.has_checks)

    @cached_property
    def starts_own_ranks(self) -> bool:
        return self.definition.program.starts_own_ranks

    @cached_property
    def paths_in_place(self) -> dict[str, str]:
        """Where it finds code that is not among its own files, by a name that holds on any machine."""
        variables = (self.shell.variables if self.shell else {}) | self.definition.env
        entries = variables.get("PYTHONPATH", "").split(os.pathsep)
        if self.shell:
            entries = [str(self.shell.folder / entry) for entry in entries if entry]
        on_the_path = {f"PYTHONPATH{at}": entry for at, entry in enumerate(filter(os.path.isabs, entries))}
        return on_the_path | (self.project.targets if self.project else {})

    @cached_property
    def param_sets(self) -> list[Params]:
        found = {
            tuple(zip(grid, values, strict=True)): None
            for grid in self.definition.params
            for values in itertools.product(*grid.values())
        }
        return [Params(pairs) for pairs in found] or [Params()]


def read_definitions(document: yamlfile.Document) -> dict[str | None, Definition]:
    """The scenario's own row under None, then its variants by name."""
    if document.data is None:
        raise InputError(f"{document.name}: is empty; a scenario needs at least a title")
    base = fields.validate(Definition, document)
    rows: dict[str | None, Definition] = {None: base}
    inherited = {key: value for key, value in document.data.items() if key != "variants"}
    for name, written in base.variants.items():
        place, changes = document.place(("variants", name)), written or {}
        if not re.fullmatch(r"\w[\w.+ -]*", name):
            raise InputError(f"{place}: '{name}' cannot name a variant; use letters, digits and dashes")
        if "variants" in changes:
            raise InputError(f"{place}: a variant cannot have variants")
        replaced = PROGRAMS if PROGRAMS.keys() & changes else {}
        merged = {key: value for key, value in inherited.items() if key not in replaced} | changes
        if isinstance(changes.get("requires") or {}, dict):
            merged["requires"] = (inherited.get("requires") or {}) | (changes.get("requires") or {})
        row = fields.validate(Definition, document, merged, ("variants", name))
        rows[name] = row.model_copy(update={"env": base.env | row.env})
    return rows
