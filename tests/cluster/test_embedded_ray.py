"""The embedded Ray keeps to this machine. It leans on Ray's private API, so this pins it."""

import ipaddress
import subprocess
from pathlib import Path

import psutil
from machines import Machine, built_torch, require
from support import COMMAND, TORCH, environment, wait_until, write_scenario

from matrix.environments.cache import default_folder


def test_it_listens_on_loopback_only_and_starts_no_metadata_probe(tmp_path):
    built_torch()  # or the download's sockets would be among those seen
    started, done, home = tmp_path / "started", tmp_path / "done", tmp_path / "home"
    home.mkdir()
    code = f"import os, time\nopen({str(started)!r}, 'w')\n"
    code += f"while not os.path.exists({str(done)!r}): time.sleep(0.1)"
    folder = write_scenario(tmp_path, "waits", code, prelude="", timeout=300)
    arguments = [
        "run",
        folder,
        "--torch",
        TORCH,
        "--backend",
        "gloo",
        "--world-size",
        "1",
        "--out",
        tmp_path / "run",
    ]
    env = environment(HOME=str(home), MATRIX_CACHE_DIR=str(default_folder()))
    with subprocess.Popen([*COMMAND, *arguments], env=env) as driver:
        try:
            wait_until(started.exists)
            family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
            programs = [word for process in family for word in process.cmdline()[:3]]
            sockets = [socket for process in family for socket in process.net_connections("inet")]
            (raylet,) = (each for each in family if each.name() == "raylet")
            store = next(word for word in raylet.cmdline() if word.startswith("--store_socket_name="))
            modes = [path.stat().st_mode & 0o777 for path in Path(store.partition("=")[2]).parents]
        finally:
            done.touch()
    assert 0o700 in modes  # a folder that only we can enter stands around Ray's
    assert driver.returncode == 0 and any(word.endswith("raylet") for word in programs)
    assert not [word for word in programs if word.endswith("dashboard/dashboard.py")]
    hosts = {
        end.ip.removeprefix("::ffff:") for socket in sockets for end in (socket.laddr, socket.raddr) if end
    }
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    assert not (home / ".ray").exists()


def test_a_ray_that_listens_further_is_stopped_before_any_cell(tmp_path):
    require()
    built_torch()
    ignoring_the_switch = (
        "from matrix.cluster import connection; import runpy; "
        "del connection._EMBEDDED['RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER']; runpy.run_module('matrix')"
    )
    with Machine(tmp_path, "head", MATRIX_CACHE_DIR=str(default_folder())) as machine:
        command = f'python -c "{ignoring_the_switch}" run leaf-all-gather --torch {TORCH} --out run'
        finished = machine.results(machine.run(command, check=False), "run")
        wait_until(lambda: not any("raylet" in line for line in machine.commands()))
    assert finished.process.returncode == 3 and "listened beyond this machine" in finished.process.stdout
    assert not any(cell["attempts"] for cell in finished.cells)
