"""Packages, a loopback index and torches that are only a version, for tests of installing."""

import contextlib
import functools
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from support import write_files, write_scenario

from matrix.environments import builder, packages
from matrix.environments.cache import Cache
from matrix.planning.plan import make_plan
from matrix.planning.software import packages_of
from matrix.spec.project import write_entries

# A build backend with no dependencies. As real ones do, it writes into the folder that it builds.
BACKEND = """
import os, zipfile
from importlib import metadata

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = open("pyproject.toml").read().split('"')[1]
    torch = next((each.version for each in metadata.distributions(name="torch")), None)
    if not os.path.exists("built"):
        with open("built", "w") as file:
            file.write(open("value").read() or str(torch))
    file, info = f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{file}", "w") as wheel:
        wheel.write("built", f"{name}.txt")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file

build_editable = build_wheel
"""


def wheel(folder, name, value="", version="1", needs=(), files=None):
    """It installs NAME.txt, which holds the value, and the other `files`."""
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{name}.txt", value)
        file.writestr(f"{info}/METADATA", "\n".join([*about, *(f"Requires-Dist: {each}" for each in needs)]))
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        for inside, text in (files or {}).items():
            file.writestr(inside, text)
        file.writestr(f"{info}/RECORD", "".join(f"{inside},,\n" for inside in files or ()))
    return path


def source(folder, name, value="", needs=(), more="", build_needs=()):
    """With no value, NAME.txt holds the version of the torch that it was built against."""
    about = f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(needs)}\n'
    about += f'[build-system]\nrequires = {list(build_needs)}\nbuild-backend = "own"\nbackend-path = ["."]\n'
    return write_files(folder, {"pyproject.toml": about + more, "own.py": BACKEND, "value": value})


def sdist(folder, tree):
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path := folder / f"{tree.name}-1.tar.gz", "w:gz") as file:
        file.add(tree, f"{tree.name}-1")
    return path


def repository(folder):
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@t.invalid commit -qm t"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    return folder.as_uri()


@contextlib.contextmanager
def served(folder):
    """`asked` has the path of each request. `on_request` is called during each."""
    server = SimpleNamespace(folder=folder, asked=[], on_request=lambda: None)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            server.on_request()
            if "/locked/" in self.path and self.headers["Authorization"] != "Basic bWU6cGFzc3dvcmQ3":
                return self.send_error(401)  # unless it is me:password7
            server.asked.append(self.path)
            return super().send_head()

        def log_message(self, *arguments):
            pass

    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        server.url = f"http://127.0.0.1:{http.server_port}"
        try:
            yield server
        finally:
            http.shutdown()


def python_with_torch(folder, version):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    write_files(site, {"torch/__init__.py": "", "torch/version.py": f"__version__ = '{version}'"})
    for name, number in {"torch": version, "present": "1"}.items():
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {number}\n"
        write_files(site, {f"{name}-{number}.dist-info/METADATA": about})
    return folder


def install(tmp_path, python, **keys):
    """As a node does for a scenario with those keys. The value of each package that it then has."""
    job = {"command": "true"} if "project" in keys else {}
    write_scenario(tmp_path, "scenario", "", **job, **keys)
    axes = {"torch": (str(python),), "backends": ("gloo",), "world_sizes": ("1",)}
    (cell,) = make_plan({"scenarios": [str(tmp_path / "scenario")], **axes}, online=False).cells
    wanted, project, scratch = packages_of(cell), cell.scenario.project, Path(tempfile.mkdtemp(dir=tmp_path))
    write_entries(scratch / "tree", project.entries if project else ())
    with contextlib.closing(Cache()) as cache:
        base = builder.build(cache, cell.torch, None, None, print)
        asked = packages.Layer.of(base, cell.torch, wanted)
        layer = packages.install(cache, asked, str(scratch / "tree"), None, {}, print)
        if layer.lock.get("local"):
            packages.install_local(cache, asked, layer, str(scratch / "tree"), str(scratch / "site"), print)
    return {
        file.stem: file.read_text()
        for at in (layer.folder, scratch / "site")
        for file in Path(at).glob("*.txt")
    }
