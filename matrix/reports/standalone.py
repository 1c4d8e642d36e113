"""The shell commands that run a cell without this tool."""

import re
import shlex
from dataclasses import replace

from matrix.core import placeholders
from matrix.core.place import NCCL_SHARED, STAND_IN
from matrix.environments.torch_family import OF_TORCHS_OWN_BUILD
from matrix.spec.conditions import dotted, is_prerelease, release_of
from matrix.spec.handoff import FOLDER, WRITER
from matrix.spec.programs import PROGRAMS, Script
from matrix.store.results import BackendInfo, CellResult, Run

_FIRST_WITH_TORCHRUN = (1, 10)
_FIRST_WITH_NUMPY_2 = (2, 3)
_PORT = "29500"  # torchrun's default
_PER_RANK = re.compile(r"(?<!\$)\{(rank|local_rank)\}")


def standalone_commands(run: Run, cell: CellResult, script: str | None = None) -> str:
    """`script`: one that the cell printed, which takes the place of its scenario's."""
    about = run.about(cell.scenario)
    if script:
        about = about.model_copy(update={"script": script, "args": [], "code": "", "beside": {}})
        run = run.model_copy(update={"scenarios": {cell.scenario: about}})
    flagged = [shlex.join(["pip", "install", *flags, spec]) for spec, flags in about.pip_flags]
    files = [_comment(f"Beside {about.script}: {', '.join(about.beside)}")] if about.beside else []
    if about.project:
        files = [_comment("In the project's folder")]
    # They come first, so that the torch under test then replaces whichever they pin.
    wanted = [shlex.join(["pip", "install", "-r", file]) for file in about.requirements]
    if cell.backend == STAND_IN:
        wanted.append(_comment("It was seen on a stand-in. Without this tool, it needs GPUs"))
    if cell.backend == NCCL_SHARED and cell.world_size > 1:
        wanted.append(_comment("Its ranks shared a GPU. Without this tool, each needs one"))
    lines = [*wanted, *([f"mkdir {_folder(cell)}"] if about.handoff else [])]
    for half, arguments in _halves(run, cell):
        lines += [*_install(run, half), *flagged, *files, *_launch(run, half, arguments)]
    return "\n".join(lines)


def _halves(run: Run, cell: CellResult) -> list[tuple[CellResult, list[str]]]:
    """Split a cell into its writer and its reader, each with the arguments that it adds."""
    handoff = run.about(cell.scenario).handoff
    if handoff is None or WRITER not in cell.params:
        return [(cell, [])]
    label = cell.params[WRITER]
    version = next((torch.version for torch in run.torches if torch.label == label), None)
    writer = cell.model_copy(update={"torch": label, "torch_version": version, "build": cell.writer_build})
    halves = (
        (writer, handoff.write_world_size, handoff.write),
        (cell, handoff.read_world_size, handoff.read),
    )
    return [
        (half.model_copy(update={"world_size": size or cell.world_size}), arguments)
        for half, size, arguments in halves
    ]


def _folder(cell: CellResult) -> str:
    return "/tmp/handoff-" + re.sub(r"\W", "", cell.id)[-12:]


def _comment(text: str) -> str:
    return " ".join(["#", *text.split()])


def _install(run: Run, cell: CellResult) -> list[str]:
    version = cell.torch_version or cell.torch
    release, about = release_of(version), run.about(cell.scenario)
    packages = [
        placeholders.fill(spec, cell.params) for spec in about.packages if spec not in dict(about.pip_flags)
    ]
    packages += PROGRAMS.get(about.program, Script).packages
    installed = cell.build.packages if cell.build else {}
    packages += [name for name in OF_TORCHS_OWN_BUILD if name in installed and name not in packages]
    python = f" on Python {cell.build.python}" if cell.build else ""
    if release is None or is_prerelease(version):
        needs = _comment(f"Needs torch {version}{python}, which is not a release")
        return [needs, *([shlex.join(["pip", "install", *packages])] if packages else [])]
    numpy = "numpy" if release >= _FIRST_WITH_NUMPY_2 else "numpy<2"
    install = shlex.join(["pip", "install", f"torch=={dotted(release)}", numpy, *packages])
    return [f"{install}  {_comment(python)}" if python else install]


def _launch(run: Run, cell: CellResult, arguments: list[str]) -> list[str]:
    about = run.about(cell.scenario)
    backend = run.backends.get(cell.backend) or BackendInfo(
        backend=cell.backend.removesuffix("-cuda"), device="cpu" if cell.backend == "gloo" else "cuda"
    )
    values = cell.params | {"backend": backend.backend, "device": backend.device}
    values |= {"world_size": str(cell.world_size), "master_port": _PORT}
    values |= {FOLDER: _folder(cell)} if about.handoff else {}
    variables = {"MATRIX_BACKEND": backend.backend, "MATRIX_DEVICE": backend.device}
    program = PROGRAMS.get(about.program, Script)(
        about.script, (*about.args, *arguments), cell.launch or about.launch
    )
    if program.check_param in cell.params:
        program = replace(program, target=cell.params[program.check_param])
    if about.project:
        place = {"master_addr": "127.0.0.1", "nodes": "1", "node_rank": "0", "project": "."}
        values = place | {"local_world_size": str(cell.world_size)} | values
    if program.starts_own_ranks and program.is_a_job:
        values |= {"rank": "0", "local_rank": "0"}
        variables |= {} if program.check_param else {"PET_NPROC_PER_NODE": str(cell.world_size)}
    elif program.starts_own_ranks:
        values |= {"rank": "0", "local_rank": "0"}
        variables |= {"WORLD_SIZE": str(cell.world_size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": _PORT}
    variables |= next((torch.env for torch in run.torches if torch.label == cell.torch), {})
    variables |= backend.env | about.env
    variables = {name: placeholders.fill(value, values) for name, value in variables.items()}
    script = program.filled(values).argv()
    python = ["python"] if program.in_python else []

    own = {name: value for name, value in variables.items() if _PER_RANK.search(value)}
    words = _assignments({name: value for name, value in variables.items() if name not in own})
    modules = [about.code, *(code for name, code in about.beside.items() if name.endswith(".py"))]
    if not program.is_a_job and any(code is None or "MATRIX_TMPDIR" in code for code in modules):
        words.append('MATRIX_TMPDIR="$(mktemp -d)"')
    if program.starts_own_ranks:
        return [" ".join([*words, *python, shlex.join(script)])]
    if own or not program.in_python or any(map(_PER_RANK.search, script)):
        # torchrun gives every rank the same arguments, so a shell fills in what differs.
        inner = " ".join([*_assignments(own), "exec", *python, *map(_word, script)])
        script = ["--no_python", "sh", "-c", inner]
    hint = ["# On each node, with its NODE_RANK and the first node's MASTER_ADDR:"] if cell.nodes > 1 else []
    return [*hint, " ".join([*words, _launcher(cell), shlex.join(script)])]


def _launcher(cell: CellResult) -> str:
    """Flags with underscores, which every release takes."""
    release = release_of(cell.torch_version or cell.torch)
    old = release is not None and release < _FIRST_WITH_TORCHRUN
    launcher = "python -m torch.distributed.launch --use_env" if old else "torchrun"
    if cell.nodes > 1:
        launcher += f' --nnodes={cell.nodes} --node_rank="$NODE_RANK" --master_addr="$MASTER_ADDR"'
    return f"{launcher} --nproc_per_node={cell.world_size // max(1, cell.nodes)}"


def _assignments(variables: dict[str, str]) -> list[str]:
    return [f"{shlex.quote(name)}={_word(value)}" for name, value in variables.items()]


def _word(text: str) -> str:
    """One shell word, with `{rank}` and `{local_rank}` as torchrun's variables."""
    parts = enumerate(_PER_RANK.split(text))
    return (
        "".join(f'"${part.upper()}"' if at % 2 else shlex.quote(part) for at, part in parts if part) or "''"
    )
