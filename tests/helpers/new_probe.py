"""A copy of the package with one more probe, added as a contributor would add it."""

import shutil

from support import REPOSITORY

MODULE = """\
import os, socket

def write(name, content):
    with open(os.path.join(context.folder, name), "ab") as file:
        file.write(content)

def start(given):
    global context
    context = given
    write(f"rank{os.environ['RANK']}.txt", context.settings["greeting"].encode())

def group_joined():
    write("host.txt", f"{socket.gethostname()} {os.environ.get('ONLY_HERE')}\\n".encode())
    raise ValueError("a bug of the probe's")

def finish():
    write(f"rank{os.environ['RANK']}.txt", b", goodbye")
    if os.environ["RANK"] == "0":
        write("numbers.bin", bytes(range(256)) * 140_000)  # more than one call carries
        os.symlink("/etc/passwd", os.path.join(context.folder, "link"))
        write("huge.bin", b"")
        os.truncate(os.path.join(context.folder, "huge.bin"), 1 << 30)
"""
# What a question would do.
ASKING = """
_steps_of = steps_of
def steps_of(*args, **kwargs):
    probes = {Probe.GREETER: {"greeting": "hello"}}
    return tuple(replace(step, probes={**step.probes, **probes}) for step in _steps_of(*args, **kwargs))
"""


def copy_with_a_new_probe(folder):
    """`python -m matrix` in that folder runs it."""
    package = shutil.copytree(REPOSITORY / "matrix", folder / "matrix")
    (package / "rankside/in_rank/probes/greeter.py").write_text(MODULE)
    names, steps = package / "core/probes.py", package / "planning/steps.py"
    names.write_text(names.read_text().replace("    WORK =", '    GREETER = "greeter"\n    WORK ='))
    steps.write_text(steps.read_text() + "from matrix.core.probes import Probe\n" + ASKING)
    return folder
