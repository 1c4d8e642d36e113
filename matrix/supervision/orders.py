"""Every value that passes between the driver and the actors, but for the observation that ends an attempt."""

from dataclasses import dataclass

from matrix.core.observation import Group
from matrix.core.probes import Probes
from matrix.rankside.messages import TorchFacts

Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Interpreter:
    """A Python with torch on one node, and what goes with it."""

    python: str
    import_path: tuple[str, ...] = ()
    env: Variables = ()  # the step's
    tuning: Variables = ()  # from the driver's shell
    borrowed: bool = False  # the user's own: not even bytecode is written into it
    compile_cache: str | None = None
    bytecode: str | None = None  # where that goes instead, if packages of the user's own are linked in
    commands: str | None = None  # a folder that comes first on PATH
    only_launches: bool = False  # its fork server starts launchers, which import torch themselves


@dataclass(frozen=True)
class ForkServer:
    """A process that has imported torch, and starts ranks."""

    path: str  # of its socket
    facts: TorchFacts


@dataclass(frozen=True)
class WorkspaceOrder:
    fork_server: str
    files: dict[str, bytes]
    master_address: str | None  # only on rank 0's node
    serves_rendezvous: bool
    on_loopback: bool
    holder: str  # what cells that wait for one of its ports are told
    compile_cache: str | None
    project: str | None  # a snapshot on that node, to copy in place of `files`
    interpreter: Interpreter
    selection: str  # for a program that reports checks, as JSON: those to run


class Workspace:
    """What the ranks of one attempt share on a node."""

    def __init__(self, folder: str, port: int) -> None:
        self.folder, self.port = folder, port
        self.copy = f"{folder}/script"  # where the order's files are
        self.temporary = f"{folder}/tmp"
        self.shared = f"{folder}/shared"
        self.own_packages = f"{folder}/site"  # what a job installs from its project
        self.commands = f"{folder}/bin"  # what comes first on a job's PATH
        self.probes = f"{folder}/probes"  # a folder for each probe, whose files go back to the driver
        self.selection = f"{folder}/checks.json"


@dataclass(frozen=True)
class RankOrder:
    """One process for a slot to start: a rank, or a launcher that starts its own."""

    rank: int | None  # None: a launcher
    first_rank: int  # itself, or the first that it is to start
    is_job: bool
    node: str
    gpus: tuple[str, ...]
    on_cuda: bool
    master: tuple[str, int]  # the address and the port at which its ranks are told to meet
    fork_server: str
    interpreter: Interpreter
    workspace: Workspace
    cwd: str
    argv: tuple[str, ...]
    in_python: bool  # `argv` goes to the interpreter; otherwise it names a program
    fresh: bool
    env: dict[str, str]
    default_env: dict[str, str]  # yields to the user's values
    wanted_output: tuple[str, ...]
    metrics: tuple[tuple[str, str | None], ...]  # each name, with its pattern
    probes: Probes
    own_code: tuple[str, ...]  # the folders that hold the user's code


@dataclass(frozen=True)
class Piece:
    """A part of a file that travels, or a folder or a link."""

    name: str
    mode: int
    offset: int = 0
    size: int = 0
    content: bytes = b""  # a listing leaves it out
    link: str | None = None


@dataclass(frozen=True)
class Heartbeat:
    """What a live rank did since the last one."""

    failed: bool
    moved: bool  # known only from deep samples
    importing: bool
    running_seconds: float
    starved_seconds: float  # ready to run, but with no core free
    groups: tuple[Group, ...]
    ran: bool = False  # a working thread did anything at all, if only poll
    looked_closely: bool = True  # every working process has given a deep sample, or cannot
    naps: tuple[tuple[float, bool], ...] = ()  # the seconds of each sleep under way, and whether it may poll
    reads: bool = False  # a working thread waits for a file, a pipe or a socket
    starting: bool = False  # it may be creating its CUDA context or a communicator
    printed: bool = False  # a line that it never printed before
    latest: str = ""  # the check that it is in, or its last line
    tally: str = ""  # of its checks
    wanted_ports: frozenset[int] = frozenset()  # its processes wait until they may use these
    memory_is_short: bool = False  # on its node
