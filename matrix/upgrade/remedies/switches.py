"""The known switches of torch, each with the symptom that calls for it."""

import re
from dataclasses import dataclass
from typing import Any

from matrix.spec.conditions import Release

_PYTORCH = "https://github.com/pytorch/pytorch"


@dataclass(frozen=True)
class Switch:
    name: str  # of its patch, unless it is a variable
    code: str  # a variable's setting, a line of Python, or a keyword argument
    source: str
    since: Release
    symptom: str  # a pattern for `Symptoms.text`
    module: str | None = None  # after whose import it is made. None: it is a variable
    callee: str | None = None  # for a keyword argument, a glob of what takes it in that module
    where: str = ""  # for a keyword argument, where the user writes it
    caution: str | None = None
    costs_safety: bool = False
    in_short: str | None = None  # where its code is too long to name it

    @property
    def change(self) -> str:
        return self.in_short or self.code

    @property
    def how_to_adopt(self) -> str:
        if self.module is None:
            return "Set it for the job: with qualify's --env, or under `env` in a scenario."
        if self.callee:
            return f"Give it to {self.where}."
        line = f"`{self.code}`" if self.in_short else "that line"
        return f"Add {line} to the job, after `import {', '.join(self._imports)}`."

    @property
    def in_a_rank(self) -> dict[str, Any]:
        """What the probe `switch` is told."""
        return {"module": self.module, "callee": self.callee, "code": self.code, "imports": self._imports}

    @property
    def _imports(self) -> list[str]:
        others = dict.fromkeys(re.findall(r"(?<![\w.])(\w+)\.", self.code))
        return [*(name for name in others if name != "torch"), str(self.module)]


SWITCHES = (
    Switch(
        "allow-numpy-arrays",
        "torch.serialization.add_safe_globals([numpy._core.multiarray._reconstruct, numpy.ndarray, "
        "numpy.dtype, numpy.dtypes.UInt32DType, numpy.dtypes.Float64DType])",
        f"{_PYTORCH}/pull/137602",
        since=(2, 6, 0),
        symptom=r"Unsupported global: GLOBAL numpy\._core\.multiarray\._reconstruct",
        module="torch",
        in_short="torch.serialization.add_safe_globals for NumPy's arrays",
    ),
    Switch(
        "allow-namespace",
        "torch.serialization.add_safe_globals([argparse.Namespace])",
        f"{_PYTORCH}/pull/137602",
        since=(2, 6, 0),
        symptom=r"Unsupported global: GLOBAL argparse\.Namespace",
        module="torch",
    ),
    Switch(
        "no-weights-only",
        "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1",
        f"{_PYTORCH}/pull/137602",
        since=(2, 6, 0),
        symptom=r"Weights only load failed|Cannot use ``weights_only=True``",
        caution="any file that the job loads can then run code.",
        costs_safety=True,
    ),
    Switch(
        "allow-partial-load",
        "allow_partial_load=True",
        f"{_PYTORCH}/issues/146157",
        since=(2, 4, 0),
        symptom=r"Missing key in checkpoint state_dict",
        module="torch.distributed.checkpoint.default_planner",
        callee="DefaultLoadPlanner",
        where="a DefaultLoadPlanner, and that to dcp.load as its planner",
        caution="it hides every missing key, so use it just once, and save anew.",
        costs_safety=True,
    ),
    Switch(
        "whole-graph-ddp",
        "torch._dynamo.config.optimize_ddp = False",
        f"{_PYTORCH}/issues/104674",
        since=(2, 0, 0),
        symptom=r"_dynamo/backends/distributed\.py|DDPOptimizer|compile-ddp-float-output",
        module="torch._dynamo",
        caution="gradients are then reduced only after each compiled graph, which can be slower.",
    ),
    Switch(
        "unscaled-gradients",
        "scale_grads=False",
        f"{_PYTORCH}/pull/144352",
        since=(2, 7, 0),
        symptom=r"pipeline-scale-grads|pipeline-accumulation-rescaled|\bSchedule[A-Z\d]",
        module="torch.distributed.pipelining.schedules",
        callee="*Schedule*",
        where="the pipeline's schedule",
    ),
    Switch(
        "strict-export",
        "strict=True",
        "https://github.com/meta-pytorch/torch-release-notes/blob/"
        "2a52fad1a533450309d285d025b20866e5de7c4d/2.8.0/final.md",
        since=(2, 8, 0),
        symptom=r"torch/export/_trace\.py",
        module="torch.export",
        callee="export",
        where="torch.export.export",
    ),
    Switch(
        "half-precision-attention",
        "torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)",
        f"{_PYTORCH}/pull/128922",
        since=(2, 5, 0),
        symptom=r"scaled_dot_product_attention",
        module="torch",
        caution="attention's math backend then rounds as coarsely as it did before torch 2.5.",
    ),
    Switch("no-libuv", "USE_LIBUV=0", f"{_PYTORCH}/issues/148283", since=(2, 4, 0), symptom=r"(?i)libuv"),
    Switch(
        "blocking-communicator",
        "TORCH_NCCL_USE_COMM_NONBLOCKING=0",
        f"{_PYTORCH}/issues/153960",
        since=(2, 6, 0),
        symptom=r"nccl-device-id-hang|hang on nccl",
    ),
)
BY_NAME = {switch.name: switch for switch in SWITCHES}


def called_for(symptoms: str, release: Release) -> list[Switch]:
    return [each for each in SWITCHES if release >= each.since and re.search(each.symptom, symptoms)]
