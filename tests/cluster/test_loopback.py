"""The rendezvous store of a one-node cell cannot be reached from outside."""

import pytest
from support import NEW_TORCH, OLD_TORCH, PRELUDE, TORCH, run, write_scenario

pytestmark = pytest.mark.slow

# A socket that is tied to an interface shows as `*%lo:PORT`.
LOOKS = """
import subprocess
port = os.environ["MASTER_PORT"]
print("listens:", subprocess.check_output(["ss", "-Hltn", "sport", "=", port], text=True).split()[3::5])
"""
BY_ITS_OWN_NAME = 'import os\nos.environ["MASTER_ADDR"] = "127.0.0.2"\n'
OWN_PORT = 'import os\nos.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29743")\n'


def test_the_store_listens_on_loopback_whoever_serves_it(tmp_path):
    write_scenario(tmp_path / "s", "served", LOOKS)
    write_scenario(tmp_path / "s", "by-another-name", LOOKS, BY_ITS_OWN_NAME + PRELUDE)
    write_scenario(tmp_path / "s", "own-port", LOOKS, OWN_PORT + PRELUDE)
    write_scenario(tmp_path / "s", "torchrun", LOOKS, command="torchrun repro.py")
    finished = run(tmp_path / "run", tmp_path / "s", torch=f"{OLD_TORCH},{TORCH},{NEW_TORCH}", world_size=1)
    for cell in finished.cells:
        assert cell["verdict"] == "passed", cell["cause"]
        is_tied = cell["torch"] == TORCH and cell["scenario"] in ("own-port", "torchrun")
        listeners = eval(finished.log(cell).partition("listens:")[2].splitlines()[0])
        assert [each.rpartition(":")[0] for each in listeners] == ["*%lo" if is_tied else "127.0.0.1"], cell
