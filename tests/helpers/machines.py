"""Throwaway machines for `ray start` and `ray up`: Linux namespaces with no route out.

`ray stop` kills by name and a head listens on every interface, so neither may run on the host.
"""

import contextlib
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
from support import REPOSITORY, TORCH, Finished, wait_until

from matrix.environments import builder, conda
from matrix.environments.cache import Cache, default_folder
from matrix.environments.request import TorchRequest
from matrix.spec.conditions import release_of

HOME = "/tmp/home"
LOGIN = "tester"
ADDRESSES = {"laptop": "192.0.2.1", "head": "192.0.2.2", "worker": "192.0.2.3"}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
RAY_HAS_TOKENS = release_of(version("ray")) >= (2, 52)
RAY_USES_A_TOKEN_THAT_IT_FINDS = release_of(version("ray")) >= (2, 59)
RAY_WANTS_A_TOKEN = release_of(version("ray")) >= (2, 61)
_QUIET_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_IS_ROOT = os.geteuid() == 0
_KINDS = ["--net", "--pid", "--mount", "--uts"]
_UNSHARE = ["unshare", *([] if _IS_ROOT else ["--map-root-user"]), *_KINDS, "--kill-child", "--mount-proc"]
# The first process reaps orphans. When the tests close its input, or die, it takes the machine with it.
_INIT = (
    "import signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(flush=True); sys.stdin.read()"
)


def require(*tools, root=False):
    """Skip the test on a machine that cannot run it. In CI that is a failure."""
    missing = [
        tool for tool in ("unshare", "nsenter", "ip", *tools) if not shutil.which(tool, path=SYSTEM_PATH)
    ]
    probe = [*_UNSHARE, "ip", "link", "add", "name", "lan", "type", "bridge"]
    if missing:
        reason = f"needs {', '.join(missing)}"
    elif root and not _IS_ROOT:
        reason = "needs root, to connect network namespaces and run sshd in them"
    elif subprocess.run(probe, env={"PATH": SYSTEM_PATH}, capture_output=True).returncode:
        reason = "cannot make network and PID namespaces here"
    else:
        return
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def new_token():
    """The variables that give every node one token. Before Ray 2.61, a worker uses it only if told to."""
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def built_torch():
    """Built on the host, since the machines have no network."""
    with contextlib.closing(Cache()) as cache:
        built = builder.build(cache, TorchRequest(TORCH, TORCH, "conda"), None, None, print)
        if not all(download_of(record).exists() for record in built.lock["conda"]):  # pruned
            with tempfile.TemporaryDirectory(dir=cache.folder) as prefix:
                conda.install(cache, built.lock["conda"], Path(prefix), print)
        return built


def download_of(record):
    return Cache().store("conda") / "packages" / "{name}-{version}-{build}".format(**record)


class Machine:
    """It has its own processes, network, /tmp and home. `folder` is its /tmp as the host sees it."""

    def __init__(self, folder, name, **variables):
        self.folder, self.name, self.address = Path(folder, name), name, ADDRESSES[name]
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.variables = {"HOME": HOME, "LANG": "C.UTF-8", **_QUIET_RAY, **variables}
        # With this file in place, a head does not ask cloud metadata addresses who it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        (self.folder / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{address} {each}\n" for each, address in ADDRESSES.items())
        )
        (self.folder / "passwd").write_text(
            f"{LOGIN}:*:0:0::{HOME}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        )
        self._process = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", self._boot_script()],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._process.stdout.readline(), "the machine did not start"
        (self._init,) = psutil.Process(self._process.pid).children()

    def _boot_script(self):
        needed = {REPOSITORY, Path(sys.prefix), Path(sys.base_prefix), default_folder()}
        hidden = {
            path: self.folder / path.relative_to("/tmp") for path in needed if path.is_relative_to("/tmp")
        }
        steps = [
            *(["mkdir", "-p", inside] for inside in hidden.values()),
            *(["mount", "--bind", path, hidden[path]] for path in sorted(hidden)),
            ["mount", "--bind", self.folder / "hosts", "/etc/hosts"],
            ["mount", "--bind", self.folder / "passwd", "/etc/passwd"],
            ["mount", "--rbind", self.folder, "/tmp"],
            ["mount", "-t", "tmpfs", "tmpfs", "/run"],
            ["hostname", self.name],
            ["ip", "link", "set", "lo", "up"],
            ["ip", "link", "add", "name", "lan", "up", "type", "bridge"],
            ["ip", "address", "add", f"{self.address}/24", "dev", "lan"],
            ["exec", sys.executable, "-c", _INIT],
        ]
        return "\n".join(shlex.join(map(str, step)) for step in steps)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.power_off()

    def power_off(self):
        self._process.communicate()

    def start(self, command, cwd=HOME, **variables):
        """A shell command, with this Python's `ray` and `matrix` on its PATH."""
        path = f"{Path(sys.executable).parent}:{SYSTEM_PATH}"
        settings = [
            f"{name}={value}" for name, value in {"PATH": path, **self.variables, **variables}.items()
        ]
        user = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={self._init.pid}", *user, *_KINDS]
        return Job([*enter, "env", "-i", "-C", str(cwd), *settings, "bash", "-c", command], self.folder)

    def run(self, command, check=True, **options):
        finished = self.start(command, **options).wait()
        assert not check or finished.returncode == 0, finished.stdout
        return finished

    def results(self, process, folder):
        assert (self.home / folder / "results.json").exists(), process.stdout
        return Finished(process, self.home / folder)

    def commands(self):
        """The command lines of its processes."""
        found = []
        for process in self._init.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found.append(" ".join(process.cmdline()))
        return found

    def plug_into(self, other):
        cable = f"to-{self.name}"
        ends = f"name {cable} netns {other._init.pid} type veth peer name uplink netns {self._init.pid}"
        subprocess.run(["ip", "link", "add", *ends.split()], env={"PATH": SYSTEM_PATH}, check=True)
        other.run(f"ip link set {cable} master lan up")
        self.run("ip link set uplink master lan up")

    def serve_ssh(self, public_key):
        """Logins see the bare Python that this one was made from, and nothing of ours."""
        (self.folder / "authorized_keys").write_text(public_key)
        exports = {"PATH": f"{sys.base_prefix}/bin:{SYSTEM_PATH}", **self.variables}
        (self.home / ".profile").write_text(
            "".join(f"export {k}={shlex.quote(v)}\n" for k, v in exports.items())
        )
        (self.home / ".bashrc").touch()
        options = "-o AuthorizedKeysFile=/tmp/authorized_keys -o StrictModes=no -o PermitRootLogin=yes"
        self.run(
            "mkdir /run/sshd && ssh-keygen -q -t ed25519 -N '' -f /tmp/host_key && "
            f"$(command -v sshd) -f /dev/null -h /tmp/host_key {options} -E /tmp/sshd.log"
        )

    def seed_cache(self, with_pin):
        """The packages of torch's build, as if downloaded. Only a machine with the pin can choose a build."""
        lock, cache = built_torch().lock, Cache(self.home / ".cache" / "torch-dist-matrix")
        packages = cache.store("conda") / "packages"
        packages.mkdir(parents=True)
        for record in lock["conda"]:
            source = download_of(record)
            if subprocess.run(["cp", "-al", source, packages], capture_output=True).returncode:
                subprocess.run(["cp", "-a", source, packages], check=True)
            shutil.copy(f"{source}.lock", packages)
        if with_pin:
            for source in ("conda", "auto"):
                cache.pin(builder.pin_key(TorchRequest(TORCH, TORCH, source), None), lock)


class Job:
    """Its output goes to a file, which a daemon that it leaves behind cannot hold open against us."""

    def __init__(self, command, folder):
        self._log = folder / f"job-{len(list(folder.glob('job-*')))}.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, condition):
        wait_until(lambda: self._process.poll() is not None or condition())
        assert condition(), self.output

    def wait_for_text(self, text):
        self.wait_for(lambda: text in self.output)

    def signal(self, number):
        (command,) = psutil.Process(self._process.pid).children()
        command.send_signal(number)

    def wait(self, seconds=900):
        code = self._process.wait(seconds)
        return subprocess.CompletedProcess(self._process.args, code, self.output)
