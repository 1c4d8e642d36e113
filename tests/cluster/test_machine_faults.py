"""What the machine does to a cell: a port that another cell has, or a lost actor."""

from support import run, write_scenario

from matrix.rankside.in_rank.reporter import SOCKET_VARIABLE

# It binds as native code does, of which we hear nothing. Both cells hold it for long enough to meet.
HIDES_ITS_PORT = """
import _socket, os, pathlib, socket, sys, time
tries = pathlib.Path(sys.argv[1])
with socket.socket() as server:
    try:
        _socket.socket.bind(server, ("127.0.0.1", 29623))
    except OSError:
        (tries / "clashed").touch()
        raise
    while not (tries / "clashed").exists():
        time.sleep(0.05)
    time.sleep(1.5)  # the other's next try must wait for this
"""
KILLS_ITS_ACTOR_ONCE = """
import os, pathlib, signal, socket, struct, sys, time
done = pathlib.Path(sys.argv[1])
if not done.exists():
    done.touch()
    with socket.socket(socket.AF_UNIX) as supervisor:
        supervisor.connect(os.environ[sys.argv[2]])
        os.kill(struct.unpack("3i", supervisor.getsockopt(1, socket.SO_PEERCRED, 12))[0], signal.SIGKILL)
    time.sleep(900)
"""


def test_a_port_clash_and_a_lost_actor_are_tried_again(tmp_path):
    scenarios, keys = tmp_path / "s", {"prelude": "", "affects": []}
    write_scenario(scenarios, "clashes", HIDES_ITS_PORT, args=[str(tmp_path)], params={"n": [1, 2]}, **keys)
    arguments = [str(tmp_path / "killed"), SOCKET_VARIABLE]
    write_scenario(scenarios, "loses-its-actor", KILLS_ITS_ACTOR_ONCE, args=arguments, **keys)
    finished = run(tmp_path / "run", scenarios, world_size=1)
    assert [[a["verdict"] for a in cell["attempts"]] for cell in finished.cells] == [["passed"]] * 3
    notes = [note for cell in finished.cells if cell["scenario"] == "clashes" for note in cell["notes"]]
    assert any("picks its own port" in note for note in notes)
    assert "tried again" in finished.cell("loses-its-actor")["notes"][0]
    # Ray has its own say about the actor, and stdout may be piped to a JSON reader.
    assert finished.process.stdout.startswith("scenario ")
    assert "Ray says: A worker died" in finished.process.stderr and "\x1b" not in finished.process.stderr
