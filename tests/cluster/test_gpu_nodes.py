"""GPU cells on a standing cluster of two nodes whose logical GPUs are of different kinds."""

import json

import pytest
from doubles import ON_CUDA, SUM, config
from machines import HOME, Machine, new_token, require
from support import write_scenario

from matrix.environments.cache import default_folder

pytestmark = pytest.mark.slow

SHOW = "import json\nprint(json.dumps({name: os.environ.get(name) for name in sys.argv[1:]}))\n"
ON_DOUBLE = "--config config.yaml --backend double"


def with_gpus(kind, count):
    return f"--num-cpus=2 --num-gpus={count} --resources='{json.dumps({f'accelerator_type:{kind}': 1})}'"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    require(root=True)
    folder = tmp_path_factory.mktemp("mixed")
    shared = {**new_token(), "MATRIX_CACHE_DIR": str(default_folder())}
    with Machine(folder, "head", **shared) as head, Machine(folder, "worker", **shared) as worker:
        worker.plug_into(head)
        config(head.home)
        config(head.home, "small-shm.yaml", DOUBLE_SMALL_SHM="1")
        write_scenario(head.home, "sum", SUM, ON_CUDA)
        head.run(f"ray start --head {with_gpus('A100', 1)} --include-dashboard=false --disable-usage-stats")
        worker.run(f"ray start --address={head.address}:6379 {with_gpus('H100', 2)}")
        yield head, worker


def run_on(head, out, command, **variables):
    return head.results(head.run(f"matrix {command} --min-nodes 2 --out {out}", False, **variables), out)


def test_the_probe_spans_the_nodes_of_the_cell(nodes):
    head, worker = nodes
    run = run_on(head, "spread", f"run sum {ON_DOUBLE} --nodes 2 --world-size 2")
    cell = run.cell("sum")
    assert (cell["verdict"], cell["nodes"]) == ("passed", 2)
    assert len(list((run.folder / cell["build"]["probe_log"]).parent.iterdir())) == 2

    broken = "run sum --config small-shm.yaml --backend double --nodes 2 --world-size 2"
    cell = run_on(head, "broken", broken).cell("sum")
    assert (cell["verdict"], cell["attempts"]) == ("untested", [])
    assert head.address in cell["reason"] and worker.address in cell["reason"]


@pytest.mark.parametrize(("flag", "kind", "node"), [("", "H100", 1), ("--gpu A100", "A100", 0)])
def test_both_sides_of_a_qualification_meet_the_same_kind_of_card(nodes, flag, kind, node):
    command = f"qualify sum {ON_DOUBLE} --from double --to double --world-size 1,2 --repeat 2 {flag}"
    run = run_on(nodes[0], f"on-{kind}", command)
    assert run.process.returncode == 0 and f"this run keeps to {kind}" in run.process.stdout
    attempts = [attempt for cell in run.cells for attempt in cell["attempts"]]
    assert len(attempts) == 8 and {r["node"] for a in attempts for r in a["ranks"]} == {nodes[node].address}


def test_the_shells_settings_reach_both_nodes_and_nccls_own_file_beats_our_default(nodes):
    head, worker = nodes
    names = "OFI_NCCL_PROTOCOL RDMAV_FORK_SAFE NVSHMEM_DEBUG TRITON_DEBUG CUDNN_LOGINFO_DBG USE_LIBUV".split()
    settings = dict.fromkeys(names, "1")
    write_scenario(head.home, "show", SHOW, args=[*names, "NCCL_SOCKET_IFNAME"])
    (worker.home / "nccl.conf").write_text("# our fabric\nNCCL_SOCKET_IFNAME=ib0\n")
    command = "run show --config config.yaml --backend pinned --nodes 2 --world-size 2"
    run = run_on(head, "settings", command, NCCL_CONF_FILE=f"{HOME}/nccl.conf", **settings)
    cell = run.cell("show")
    seen = {
        rank["node"]: json.loads(run.log(cell, rank["rank"]).splitlines()[-1])
        for rank in cell["attempts"][0]["ranks"]
    }
    assert seen == {
        head.address: settings | {"NCCL_SOCKET_IFNAME": "=lan"},
        worker.address: settings | {"NCCL_SOCKET_IFNAME": None},
    }
