"""Every option of a run, declared once.

The flags, the help, the config file's keys, the reference page, the keywords of the Python API, `--resume`
and the command that runs a cell again all come from here.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from matrix.core import limits
from matrix.core.errors import Axis
from matrix.environments import cards
from matrix.spec import axes, fields
from matrix.spec.fields import Lowercase, Phrase
from matrix.spec.numbers import Metrics, Percentage, Steps, Tolerance
from matrix.spec.option import RUNNING_COMMANDS, Option, declare

Given = dict[str, Any]  # options by name as someone gave them, before any check; a run stores these
NO_GATES = "bisect follows verdicts and metrics, not time or memory; `matrix qualify` measures two releases"

_Texts = Annotated[tuple[str, ...], BeforeValidator(fields.as_list)]
_AND_NEW, _AND_COMPARE = (*RUNNING_COMMANDS, "new"), (*RUNNING_COMMANDS, "compare")
_scenario_key = partial(declare, in_config=False, rerun=False, is_scenario_key=True)

_OF_TWO_SIDES = ("qualify", "plan", "envs build")
_upgrade = partial(declare, "The upgrade", commands=_OF_TWO_SIDES, in_config=False, rerun=False)
_job = partial(_scenario_key, "Your job")
_training = partial(declare, "Its training")
_check = partial(declare, "What must stay the same", commands=_AND_COMPARE, rerun=False)
_gate = partial(_check, commands=("run", "plan", "envs build", "qualify", "compare"), refusal=NO_GATES)
_axis = partial(declare, "The matrix", rerun=False)
_choice = partial(declare, "Which scenarios", rerun=False)
_bug = partial(_scenario_key, "The bug that your script shows", commands=_AND_NEW)
_setting = partial(declare, "How cells run")
_build = partial(declare, "The environments")
_cluster = partial(declare, "The cluster")
_file = partial(declare, "Files", in_config=False)


class Options(fields.Model):
    """One that is None or empty was named by nobody."""

    from_: str | None = _upgrade(
        "TORCH",
        "What you have: project, git:REF, a release of torch, a Python, a wheel or a label.",
        "--from",
        shown_default="project",
    )
    to: _Texts = _upgrade(
        "TORCH", "What you want: any of those, latest, or several, as in 2.8,2.10..2.13.", many=True
    )
    upgrade: fields.Requirements = _upgrade("SPEC", "A package that changes on the target alone.", many=True)
    relevant: bool = _upgrade(None, "Add the catalogue. It gates only where your jobs reach it.")
    remedy: bool = _upgrade(None, "After a no-go, try changes until one gives go.", commands=("qualify",))
    remedy_time: fields.Seconds | None = _upgrade(
        "S", "The time after which it starts no further try.", shown_default="900", commands=("qualify",)
    )
    waivers: str | None = _upgrade(
        "FILE", "Regressions to accept, each with a reason.", commands=(*_OF_TWO_SIDES, "compare")
    )

    # A run folder has the subcommand under "command".
    shell_command: str | None = _job("TEXT", "A shell command that starts its own ranks.", "--command")
    module: str | None = _job("NAME", "Run `python -m NAME` on each rank.", short_flag="-m")
    pytest: str | None = _job("PATH", "A test suite. Each test becomes a cell.")
    project: str | None = _job(
        "DIR", "The folder that it runs in a copy of.", shown_default="the current one"
    )
    link: _Texts = _job("PATH", "A path in that folder to use in place, such as data.", many=True)
    name: str | None = _job("NAME", "The name of its row in the table.")
    launch: str | None = _job(
        "ranks|self", "It runs on each rank, or starts its own.", shown_default="found out", commands=_AND_NEW
    )
    env: _Texts = _job("K=V", "A variable that it needs.", many=True, commands=_AND_NEW)
    package: _Texts = _job("SPEC", "A package that it needs.", many=True, commands=_AND_NEW)
    requirements: _Texts = _job(
        "FILE", "A requirements file, a lock, a pyproject.toml or conda's file.", short_flag="-r", many=True
    )
    write: str | None = _job("ARGS", "Arguments that make it save into {handoff}.")
    read: str | None = _job("ARGS", "Those that make it resume from there, on each torch.")
    no_group: bool = _job(None, "It rightly forms no process group.", commands=_AND_NEW)
    args: fields.Arguments = _job(
        "ARGS",
        "The arguments of the job or the script. With neither, the command of a job.",
        "--",
        many=True,
        commands=_AND_NEW,
    )

    steps: Steps | None = _training("N", "End your job cleanly after N optimizer steps.")
    watch: bool = _training(
        None, "Do not watch its losses, gradients, weights and rate.", "--no-watch", turns_off=True
    )

    metrics: Metrics = _check(
        "NAME[=REGEX]",
        "A number that the job prints, such as loss.",
        "--metric",
        many=True,
        commands=RUNNING_COMMANDS,
        default={},
    )
    rtol: Tolerance | None = _check(
        "X", "The relative tolerance of every number. 0 demands identical ones.", shown_default="rounding"
    )
    atol: Tolerance | None = _check("X", "The absolute one.", shown_default="a millionth of the median")
    max_slowdown: Percentage | None = _gate("N%", "More time than this blocks an upgrade.")
    max_memory_growth: Percentage | None = _gate(
        "N%", "More memory than this blocks it, and so does a new leak."
    )
    require_rollback: bool = _check(None, "A checkpoint that cannot go back blocks it.")

    torch: axes.Torches = _axis(
        "TORCH",
        "A list such as 2.7.1,2.9 or 2.5..2.10, or of: current, a Python, a wheel, a label.",
        many=True,
        shown_default=",".join(axes.DEFAULT_TORCH),
        commands=("run", "plan", "envs build", "bisect"),
        refusal="qualify takes --from and --to instead of --torch",
    )
    exhaustive: bool = _axis(None, "Try every release.", commands=("bisect",), in_config=False)
    backends: axes.Backends = _axis(
        "LIST",
        "gloo, gloo-cuda, nccl, nccl-shared (on one GPU), stand-in (the CPU for a GPU), or the config's.",
        "--backend",
        many=True,
        shown_default=",".join(axes.DEFAULT_BACKENDS),
    )
    world_sizes: axes.WorldSizes = _axis(
        "N,...",
        "The numbers of ranks.",
        "--world-size",
        many=True,
        shown_default=",".join(map(str, axes.DEFAULT_WORLD_SIZES)),
    )
    nodes: fields.Size | None = _axis(
        "N", "Spread each cell's ranks over N nodes.", shown_default="as few as fit", rerun=True
    )
    param: _Texts = _axis(
        "K=V",
        "Only these values of a parameter, with commas between. If a job holds {K}, an axis.",
        many=True,
        in_config=False,
    )

    scenarios: Annotated[fields.Paths, Field(min_length=1)] = _choice(
        "SCENARIO",
        "A catalogue name or glob, a scenario folder or a .py file.",
        "SCENARIO",
        many=True,
    )
    tags: fields.Words = _choice("LIST", "Only those with one of these tags.", "--tag", many=True)
    skip_tags: fields.Words = _choice("LIST", "None with one of these tags.", "--skip-tag", many=True)
    no_variants: bool = _choice(None, "Leave out their variants.", in_config=False)
    deep: bool = _choice(None, "Many more checks of each operator.", rerun=True)

    error: str | None = _bug("TEXT", "Its error, which may begin with the class.")
    output: str | None = _bug("TEXT", "Text that is printed when it shows.")
    signal: str | None = _bug("NAME", "The signal by which it kills a rank.")
    hang: bool = _bug(None, "It is a hang.")

    timeout: fields.Seconds | None = _setting(
        "S", "The time limit of one attempt.", shown_default="the scenario's"
    )
    startup_timeout: fields.Seconds = _setting("S", "Further time for CUDA and NCCL to start.", default=180.0)
    repeat: Annotated[int, Field(ge=1, le=limits.REPEAT)] = _setting("N", "Attempts at each cell.", default=1)
    fresh: bool = _setting(None, "Start each rank as a new interpreter.")
    isolate: bool = _setting(None, "Give each check a process group of its own.")
    jobs_at_once: fields.Size | None = _setting(
        "N", "The most cells of your jobs to run side by side.", shown_default="as many as safely fit"
    )
    skip_patches: axes.Patches = _setting(
        "LIST", "Leave out these changes that we make in a rank.", "--skip-patch", many=True
    )
    strict: bool = _setting(None, "An untested cell makes the run incomplete.", rerun=False)

    python: axes.PythonVersion | None = _build("3.X", "The version of Python.", shown_default="the project's")
    extra: fields.Words = _build("LIST", "Extras of the project to install.", many=True)
    group: fields.Words = _build(
        "LIST", "Its dependency groups to install, beside the default ones.", many=True
    )
    source: Annotated[axes.Source, Lowercase] = _build(
        "auto|conda|pypi", "Whose builds to take.", default="auto"
    )
    cuda: axes.CudaBuild | None = _build("BUILD", "This CUDA build, such as cu126, whatever the card.")
    gpu: axes.CardName | None = _build("CARD", "The kind of GPU to plan for and run on: A100.")
    driver: axes.DriverVersion | None = _build("VERSION", "The NVIDIA driver that goes with --gpu.")

    address: Phrase | None = _cluster(
        "ADDR",
        "A Ray cluster: HOST:PORT, auto (the one here) or local (an embedded one).",
        shown_default="RAY_ADDRESS, else auto if one runs, else local",
    )
    min_nodes: fields.Size = _cluster("N", "Start only when it has N nodes.", rerun=False, default=1)
    wait_for_nodes: Annotated[float, Field(ge=0, le=limits.TIMEOUT_SECONDS)] | None = _cluster(
        "S", "How long cells may wait for more nodes.", rerun=False
    )

    config: str | None = _file("FILE", "A YAML file of settings. Flags win over it.")
    out: str | None = _file(
        "DIR",
        "The run folder, which must not hold a run yet.",
        shown_default="a new one in matrix-runs",
        rerun=False,
    )
    resume: bool = _file(None, "Go on with the run in --out, or with the latest.", rerun=False)

    def is_optional(self, axis: Axis | None) -> bool:
        """Whether a cell may go untested for its value on that axis: nobody asked for that value."""
        named = {"backend": self.backends, "world_size": self.world_sizes, "nodes": self.nodes}
        return axis is not None and not named[axis] and not self.strict

    def cards_among(self, found: Iterable[cards.Card]) -> list[cards.Card]:
        """One of each kind that a build must fit. What `gpu` describes stands in for cards out of sight."""
        kinds = list(dict.fromkeys(found))
        if self.gpu is None:
            return kinds
        wanted = cards.described(self.gpu, self.driver)
        alike = [card for card in kinds if card.capability == wanted.capability]
        return alike if alike and not self.driver else [wanted]


# Those that say what the two sides are.
_OF_A_SCAN = {"from_", "to", "upgrade", "link", "package", "requirements", "config"}
_OF_A_SCAN |= {"python", "extra", "group", "source"}
OPTIONS: dict[str, Option] = {
    name: replace(
        option,
        flag=option.flag or f"--{name.replace('_', '-')}",
        commands=(*option.commands, "scan") if name in _OF_A_SCAN else option.commands,
    )
    for name, field in Options.model_fields.items()
    for option in field.metadata
    if isinstance(option, Option)
}
NO_OPTIONS = Options.model_construct()
