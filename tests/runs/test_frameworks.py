"""Jobs that use other people's trainers and launchers. They install a lot, so they need `--frameworks`."""

import pytest
from support import qualified, run, write_files, write_jobs

pytestmark = pytest.mark.frameworks
MODEL = """
    import sys, torch

    ROWS = [{"x": torch.full((3,), row / 8)} for row in range(8)]

    class Model(torch.nn.Linear):
        def __init__(self):
            super().__init__(3, 1)

        def forward(self, x):
            if sys.argv[1] == "fails" and torch.distributed.get_rank() == 1:
                raise ValueError("bad batch")
            return {"loss": super().forward(x).square().mean()}
"""
PROJECT = {
    "model.py": MODEL,
    "with_trainer.py": """
        from model import ROWS, Model
        from transformers import Trainer, TrainingArguments

        arguments = TrainingArguments("out", max_steps=2, use_cpu=True, ddp_backend="gloo", report_to=[])
        Trainer(Model(), arguments, train_dataset=ROWS).train()
    """,
    "with_accelerate.py": """
        from accelerate import Accelerator
        from model import ROWS, Model

        accelerator = Accelerator(cpu=True)
        model = accelerator.prepare(Model())
        for row in ROWS:
            accelerator.backward(model(**row)["loss"])
        accelerator.end_training()
    """,
    "with_lightning.py": """
        import lightning, torch
        from model import ROWS, Model

        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = Model()

            def training_step(self, batch):
                return self.model(**batch)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1)
        trainer.fit(Module(), torch.utils.data.DataLoader(ROWS))
    """,
}
JOBS = {
    "trainer": ("torchrun with_trainer.py", ["transformers", "accelerate"]),
    "accelerate": ("torchrun with_accelerate.py", ["accelerate"]),
    "lightning": ("python with_lightning.py", ["lightning"]),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    both_ways = {"args": "{how}", "params": {"how": ["trains", "fails"]}}
    keys = {
        name: {"command": command, "requires": {"packages": packages}, **both_ways}
        for name, (command, packages) in JOBS.items()
    }
    scenarios = write_jobs(write_files(folder / "project", PROJECT), folder / "s", keys)
    return run(folder / "run", scenarios, torch="2.13.0")


@pytest.mark.parametrize("name", JOBS)
def test_it_trains_on_two_ranks(jobs, name):
    cell = jobs.cell(name, params={"how": "trains"})
    assert cell["verdict"] == "passed", (cell["reason"], cell["cause"])
    (attempt,) = cell["attempts"]
    assert [rank["rank"] for rank in attempt["ranks"]] == [0, 1] and attempt["no_evidence"] is None


@pytest.mark.parametrize("name", JOBS)
def test_a_failure_names_its_rank(jobs, name):
    cause = jobs.cell(name, params={"how": "fails"})["cause"]
    assert (cause["rank"], cause["exception"], cause["message"]) == (1, "ValueError", "bad batch")


@pytest.mark.parametrize(
    "name, call", [("trainer", ".train()"), ("accelerate", ".prepare("), ("lightning", ".fit(")]
)
def test_reach_leads_through_the_framework_to_the_users_line(jobs, tmp_path, name, call):
    chosen = [jobs.folder.parent / "s" / name, "ddp-model-round-trip", "--param", "how=trains", "--relevant"]
    _, decided = qualified(tmp_path, *chosen, sides=("2.13.0", "2.13.0"))
    (exposure,) = decided["exposure"]
    file, line = exposure["at"].split(":")
    assert (
        exposure["calls"] == ["DistributedDataParallel"] and call in PROJECT[file].split("\n")[int(line) - 1]
    )
