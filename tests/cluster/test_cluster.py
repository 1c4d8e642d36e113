"""Several nodes, each a set of namespaces with its own network, processes, /tmp and cache."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml
from machines import HOME, LOGIN, RAY_WANTS_A_TOKEN, Machine, built_torch, new_token, require
from new_probe import copy_with_a_new_probe
from support import REPOSITORY, TORCH, write_scenario

from matrix.core.digests import digest
from matrix.environments.cache import default_folder

MANUAL = (REPOSITORY / "docs" / "cluster.md").read_text()
AXES = f"--torch {TORCH} --source conda"
WHERE = """\
import json, socket
total = torch.ones(1)
dist.all_reduce(total)
names = "LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR GLOO_SOCKET_IFNAME CUDA_VISIBLE_DEVICES".split()
found = {"host": socket.gethostname(), "sum": total.item()}
print(json.dumps(found | {name: os.environ[name] for name in names}))
"""
# Says that it has begun, then waits for a file that only the head will ever get.
STALL = """\
open(f"/tmp/began-{sys.argv[1]}", "w").close()
while not os.path.exists("/tmp/go-on"):
    time.sleep(0.1)
    if world_size > 1:
        dist.barrier()
"""


def reports(run, cell):
    logs = [run.log(cell, rank) for rank in range(cell["world_size"])]
    return [json.loads(line) for log in logs for line in log.splitlines() if line.startswith('{"host"')]


@pytest.mark.parametrize(
    "text",
    [(REPOSITORY / "cluster.yaml").read_text(), *re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)],
    ids=["shipped", "cloud example"],
)
def test_the_cluster_files_fit_rays_schema(text):
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load(text)
    validate_config({"cluster_synced_files": [], **config})  # a default that `ray up` fills in
    assert all((REPOSITORY / path).exists() for path in config["file_mounts"].values())


@pytest.fixture(scope="module")
def wheels(pytestconfig):
    """What pip on a node would download."""
    require("sshd", "ssh", "rsync", root=True)
    wanted = [f"ray[default]=={version('ray')}", "hatchling"]
    folder = pytestconfig.cache.mkdir(f"wheels-{digest(wanted, (REPOSITORY / 'pyproject.toml').read_text())}")
    if not (folder / "complete").exists():
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, REPOSITORY, *wanted]
        subprocess.run(download, check=True)
        (folder / "complete").touch()
    return folder


@pytest.fixture(scope="class")
def launched(tmp_path_factory, wheels):
    """A laptop with a checkout, after `ray up` on two bare machines."""
    folder = tmp_path_factory.mktemp("launched")
    with contextlib.ExitStack() as stack:
        laptop = stack.enter_context(Machine(folder, "laptop"))
        laptop.run("mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/ray-cluster")
        head, worker = (stack.enter_context(Machine(folder, name)) for name in ("head", "worker"))
        for node in (head, worker):
            node.plug_into(laptop)
            node.serve_ssh((laptop.home / ".ssh/ray-cluster.pub").read_text())
            node.seed_cache(with_pin=node is head)
            shutil.copytree(wheels, node.folder / "wheels")
        for name in ("matrix", "scenarios", "scripts"):
            shutil.copytree(
                REPOSITORY / name, laptop.home / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(REPOSITORY / name, laptop.home)
        config = (REPOSITORY / "cluster.yaml").read_text()
        for blank, value in {
            "HEAD_ADDRESS": head.address,
            "WORKER_ADDRESS": worker.address,
            "LOGIN": LOGIN,
            "pip install": "pip install --no-index --find-links /tmp/wheels",
        }.items():
            config = config.replace(blank, value)
        (laptop.home / "cluster.yaml").write_text(config)
        write_scenario(laptop.home, "where", WHERE)
        laptop.run("ray up -y cluster.yaml")
        laptop.run("ray rsync-up cluster.yaml where/ where/")
        yield laptop, head, worker


def submit_and_fetch(laptop, arguments):
    process = laptop.run(f"ray submit cluster.yaml scripts/submit.py -- {arguments}", check=False)
    fetch = re.search(r"mkdir -p .* ray rsync-down .* (\S+)", process.stdout)
    assert fetch, process.stdout
    laptop.run(fetch[0])
    return laptop.results(process, fetch[1])


@pytest.mark.slow
class TestLaunchedCluster:
    def test_ray_submit_forms_a_group_across_both_nodes(self, launched):
        laptop, head, worker = launched
        run = submit_and_fetch(laptop, f"run where {AXES} --backend gloo --nodes 2 --world-size 3")
        assert run.process.returncode == 0 and "matrix exit code: 0 (no surprise)" in run.process.stdout
        cell = run.cell("where")
        assert (cell["verdict"], cell["nodes"]) == ("passed", 2)
        ranks = reports(run, cell)
        addresses = [{"head": head, "worker": worker}[rank["host"]].address for rank in ranks]
        assert [rank["node"] for rank in cell["attempts"][0]["ranks"]] == addresses
        assert addresses[0] == addresses[1] != addresses[2]
        places = [(rank["GROUP_RANK"], rank["LOCAL_RANK"], rank["LOCAL_WORLD_SIZE"]) for rank in ranks]
        assert places == [("0", "0", "2"), ("0", "1", "2"), ("1", "0", "1")]
        for rank in ranks:
            assert (rank["sum"], rank["MASTER_ADDR"], rank["GLOO_SOCKET_IFNAME"]) == (3, addresses[0], "lan")
        builds = [[path.name for path in node.home.glob(".cache/*/envs/*")] for node in (head, worker)]
        assert builds[0] == builds[1] and len(builds[0]) == 1

    def test_the_decision_survives_ray_submit(self, launched):
        documented = re.search(r"(ray submit .* qualify .*)\n(.*)\n(.*)\n", MANUAL).groups()
        submit, _, read = [launched[0].run(command, check=False) for command in documented]
        # With no GPU, an upgrade on NCCL cannot be decided.
        assert submit.returncode == 1 and "matrix exit code: 3 (incomplete)" in submit.stdout
        assert read.stdout == "3\n"

    def test_ray_job_submit_as_documented(self, launched):
        laptop, head, _ = launched
        tunnel = laptop.start("ray dashboard cluster.yaml")
        tunnel.wait_for(lambda: ":8265" in laptop.run("ss -ltn").stdout)
        command = re.search(r"^.*ray job submit --address.*$", MANUAL, re.M)[0]
        process = laptop.run(command if RAY_WANTS_A_TOKEN else command.removeprefix("RAY_AUTH_MODE=token "))
        assert "matrix exit code: 0 (no surprise)" in process.stdout
        kept = re.search(rf"Results and logs: {HOME}/(\S+)", process.stdout)[1]
        assert {cell["verdict"] for cell in head.results(process, kept).cells} == {"reproduced"}


@pytest.fixture(scope="class")
def by_hand(tmp_path_factory):
    """A running head, and a machine that has not joined yet. Each has one logical GPU."""
    require(root=True)
    built_torch()
    folder = tmp_path_factory.mktemp("by-hand")
    shared = {**new_token(), "MATRIX_CACHE_DIR": str(default_folder())}
    with Machine(folder, "head", **shared) as head, Machine(folder, "worker", **shared) as worker:
        worker.plug_into(head)
        (head.home / "pinned.yaml").write_text("backends: [gloo, {name: pinned, backend: gloo, gpus: true}]")
        head.run("ray start --head --num-cpus=2 --num-gpus=1 --include-dashboard=false --disable-usage-stats")
        yield head, worker


def join(worker, head):
    if not any("raylet" in line for line in worker.commands()):
        worker.run(
            f"ray start --address={head.address}:6379 --num-cpus=2 --num-gpus=1", ONLY_HERE="w0rker-s3cret"
        )


@pytest.mark.slow
class TestNodesThatComeAndGo:
    RUN = f"matrix run --config pinned.yaml {AXES}"

    def test_a_machine_outside_the_cluster_is_told_so(self, by_hand, tmp_path):
        head, _ = by_hand
        with Machine(tmp_path, "laptop", **head.variables) as laptop:
            laptop.plug_into(head)
            process = laptop.run(f"matrix run {AXES} --address {head.address}:6379", check=False)
        assert process.returncode == 3 and "this machine is not a node" in process.stdout

    def test_a_late_node_is_used_and_the_wait_for_one_ends(self, by_hand):
        head, worker = by_hand
        write_scenario(head.home, "where", WHERE)
        command = f"{self.RUN} where --backend pinned --world-size 1,2"
        impatient = head.results(head.run(f"{command} --wait-for-nodes 2 --out impatient"), "impatient")
        assert impatient.cell("where", world_size=2)["reason"] == "needs 2 GPUs, has 1"

        job = head.start(f"{command} --wait-for-nodes 900 --out patient")
        job.wait_for_text("waiting for more nodes")
        job.wait_for(lambda: list(head.home.glob("patient/logs/**/*.log")))  # what fits does not wait
        join(worker, head)
        run = head.results(job.wait(), "patient")
        assert [(cell["verdict"], cell["nodes"]) for cell in run.cells] == [("passed", 1), ("passed", 2)]
        ranks = reports(run, run.cell("where", world_size=2))
        assert {(rank["host"], rank["CUDA_VISIBLE_DEVICES"]) for rank in ranks} == {
            ("head", "0"),
            ("worker", "0"),
        }

    def test_a_bare_script_reaches_a_node_without_its_folder_whose_own_secret_stays_hidden(self, by_hand):
        head, worker = by_hand
        join(worker, head)
        job = write_scenario(head.home, "job", "print(os.listdir(), os.environ.get('ONLY_HERE'))")
        (job / "one.case").touch()
        command = f"matrix run repro.py {AXES} --backend gloo --nodes 2 --world-size 2 --out ../bare"
        run = head.results(head.run(command, cwd=f"{HOME}/job"), "bare")
        cell = run.cell("repro")
        assert cell["verdict"] == "passed" and "a node lacks the script" in cell["notes"][0]
        logs = "".join(run.log(cell, rank) for rank in range(2))
        assert logs.count("one.case") == 2 and "] ***" in logs and "w0rker-s3cret" not in logs

    def test_a_checkpoint_of_two_nodes_reaches_readers_that_share_no_disk(self, by_hand):
        head, worker = by_hand
        join(worker, head)
        command = f"matrix run sweep-checkpoints {AXES} --backend gloo --nodes 2 --world-size 2 --out handed"
        run = head.results(
            head.run(f"{command} --param kind=dcp-fsdp2,dcp-fsdp2-to-1,dcp-tp-from-1"), "handed"
        )
        assert [cell["verdict"] for cell in run.cells] == ["passed"] * 3
        attempt = run.cell("sweep-checkpoints")["attempts"][0]
        assert [len({rank["node"] for rank in half["ranks"]}) for half in (attempt["writing"], attempt)] == [
            2,
            2,
        ]

    def test_a_probes_files_come_back_from_each_node_without_its_secrets(self, by_hand):
        head, worker = by_hand
        join(worker, head)
        write_scenario(copy_with_a_new_probe(head.home / "probed"), "plain", "")
        command = f"python -m matrix run plain {AXES} --backend gloo --nodes 2 --world-size 2 --out run"
        run = head.results(head.run(command, cwd=f"{HOME}/probed"), "probed/run")
        files = run.folder / run.cell("plain")["attempts"][0]["files"]
        hosts = {(files / "greeter" / node / "host.txt").read_text() for node in ("node0", "node1")}
        assert hosts == {"head None\n", "worker ***\n"}

    def test_a_jobs_torchrun_spans_the_nodes_and_a_linked_path_that_one_lacks_is_named(self, by_hand):
        head, worker = by_hand
        join(worker, head)
        project = write_scenario(head.home, "project", "print(open('data/tokens').read())\n" + WHERE)
        (project / "data").mkdir()
        (project / "data" / "tokens").write_text("of the head")
        axes = f"{AXES} --backend gloo --nodes 2 --world-size 4"
        command = f"matrix run --command 'torchrun repro.py' --link data {axes} --out"
        lacking = head.results(
            head.run(f"{command} ../lacking", cwd=f"{HOME}/project", check=False), "lacking"
        )
        assert lacking.cell("repro")["reason"] == f"the node worker lacks the linked path {HOME}/project/data"

        worker.run("mkdir -p project/data && echo of the worker > project/data/tokens")
        run = head.results(head.run(f"{command} ../spread", cwd=f"{HOME}/project"), "spread")
        cell = run.cell("repro")
        assert cell["verdict"] == "passed"
        nodes = [rank["node"] for rank in cell["attempts"][0]["ranks"]]
        assert nodes[0] == nodes[1] != nodes[2] == nodes[3]
        assert {re.search("of the (head|worker)", run.log(cell, rank))[1] for rank in (0, 3)} == {
            "head",
            "worker",
        }

    def test_a_lost_node_costs_a_retry_and_never_yields_a_verdict(self, by_hand):
        head, worker = by_hand
        join(worker, head)
        single = {"backends": ["pinned"], "world_size": 1}
        both = {"nodes": 2, "gpus_per_rank": 8}  # too many, so that it runs only on CPUs
        for name, requires in {"first": single, "second": single, "both": both}.items():
            kind = "both" if requires is both else "single"
            write_scenario(head.home / "stall", name, STALL, args=[kind], requires=requires, timeout=900)
        job = head.start(f"{self.RUN} stall --world-size 1,2 --min-nodes 2 --out lost")
        job.wait_for(lambda: all(len(list(node.folder.glob("began-*"))) == 2 for node in by_hand))
        worker.power_off()
        (head.folder / "go-on").touch()
        run = head.results(job.wait(), "lost")
        assert run.process.returncode == 3 and f"lost the node {worker.address}" in run.process.stdout
        singles = [run.cell(name, backend="pinned", world_size=1) for name in ("first", "second")]
        for cell in singles:
            assert [(a["verdict"], a["ranks"][0]["node"]) for a in cell["attempts"]] == [
                ("passed", head.address)
            ]
        assert any("tried again" in note for cell in singles for note in cell["notes"])
        spread = run.cell("both", backend="gloo", world_size=2)
        assert (spread["verdict"], spread["attempts"]) == ("infra-error", []) and "lost" in spread["reason"]
        assert {cell["verdict"] for cell in run.cells} == {
            "passed",
            "infra-error",
            "untested",
            "not-applicable",
        }
