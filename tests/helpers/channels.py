"""conda channels in a folder, whose Python is this one and whose torches are only a version."""

import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

import rattler

PYTHON = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{PYTHON}/site-packages"


def package(channel, name, version, depends=(), build="0", files=None):
    """One that depends on Python installs NAME.txt, which names the channel's folder. Return its file."""
    files, subdir = dict(files or {}), str(rattler.Subdir.current())
    if "python" in depends:
        own = {"pytorch": "torch"}.get(name, name).replace("-", "_")
        about = f"Metadata-Version: 2.1\nName: {own}\nVersion: {version}\n"
        files |= {f"{SITE}/{own}-{version}.dist-info/METADATA": about, f"{SITE}/{own}.txt": channel.name}
    if name == "pytorch":
        files |= {f"{SITE}/torch/__init__.py": "", f"{SITE}/torch/version.py": f"__version__ = '{version}'"}
    if name == "python":
        real = Path(sys.executable).resolve()
        settings = f"home = {real.parent}\nversion = {version}\ninclude-system-site-packages = false\n"
        files |= {"pyvenv.cfg": settings, "bin/python": f'#!/bin/bash\nexec -a "$0" {real} "$@"'}
    record = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
    record["depends"] = list(depends)
    paths = [{"_path": each, "path_type": "hardlink"} for each in files]
    files["info/index.json"] = json.dumps(record)
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
    for each in ("noarch", subdir):
        (channel / each).mkdir(parents=True, exist_ok=True)
        if not (index := channel / each / "repodata.json").exists():
            index.write_text(json.dumps({"info": {"subdir": each}, "packages": {}}))
    with tarfile.open(path := channel / subdir / f"{name}-{version}-{build}.tar.bz2", "w:bz2") as archive:
        for inside, content in files.items():
            entry = tarfile.TarInfo(inside)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content.encode()))
    listing = json.loads(index.read_text())
    listing["packages"][path.name] = record | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    index.write_text(json.dumps(listing))
    return path
