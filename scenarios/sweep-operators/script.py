"""A check as source text. The sweep runs that very text, so the script that it prints shows what it saw."""

import plain
import torch
from answers import TOLERANCE
from ranks import BACKEND, DEVICE
from samples import OPERATORS, number

ALLOWED = f"rtol={TOLERANCE}, atol={TOLERANCE}, equal_nan=True"
BEGINS, ENDS = "# --- standalone script", "# --- end of script"
IMPORTS = """\
import torch
import torch.distributed as dist
from torch.distributed.tensor import {names}
"""
NAMES = ("DTensor", "Partial", "Replicate", "Shard", "distribute_tensor", "init_device_mesh")
WHOLE = """\
def whole(value):
    return value.full_tensor() if isinstance(value, DTensor) else torch.as_tensor(value)
"""
PLACEMENTS = {"R": "Replicate()", "P": "Partial()"}


class Script:
    def __init__(self, name, phase, placements, sample, mesh_shape):
        self.name, self.sample, self.mesh_shape, self.is_backward = (
            name,
            sample,
            mesh_shape,
            phase == "backward",
        )
        self.placements = [each.split(".") for each in placements.split("+")]
        self.function = plain.function_of(name, sample)
        self.names = [f"x{at}" for at in range(len(sample.tensors))]
        if self.is_backward:
            self.start, self.leaves = plain.gradients_of(name, sample)
            self.parts = [f"{x}.grad" for x in self.leaves]
        else:
            self.leaves = []
            self.parts = [f"out{path}" for path in plain.parts(plain.call(self.function, sample, name)[0])]

    def results(self, parts):
        """The function that takes either kind of tensor."""
        inputs = ", ".join(self.names)
        lines = [f"{x}.requires_grad_()" for x in self.leaves]
        arguments = self.sample.arguments.replace("'cpu'", repr(DEVICE))  # op_db was asked for the CPU's
        lines.append(f"out = {self.function}({arguments})")
        if self.is_backward:
            lines.append(f"out = whole(out{self.start})")
            lines.append("out.backward(torch.linspace(0.5, 1.5, out.numel()).to(out).view(out.shape))")
        lines.append(f"return [{', '.join(f'whole({part})' for part in parts)}]")
        return f"{WHOLE}\n\ndef results({inputs}):\n" + "".join(f"    {line}\n" for line in lines)

    def spread(self):
        """The lines that make d0, d1 and so on."""
        return "".join(f"d{x[1:]} = {_spread(x, each)}\n" for x, each in zip(self.names, self.placements))

    def text(self, parts):
        body = [self.results(parts), ""]
        body += ["torch.cuda.set_device(int(os.environ['LOCAL_RANK']))"] * (DEVICE == "cuda")
        body += [
            f'dist.init_process_group("{BACKEND}")',
            f'mesh = init_device_mesh("{DEVICE}", {self.mesh_shape})',
        ]
        body += [f"{x} = {_literal(tensor)}" for x, tensor in zip(self.names, self.sample.tensors)]
        body += [
            self.spread(),
            f"expected = results({', '.join(self.names)})",
            f"actual = results({', '.join('d' + x[1:] for x in self.names)})",
            'print(f"expected {expected}\\nactual {actual}")',
            f"torch.testing.assert_close(actual, expected, {ALLOWED})",
            "dist.barrier()",
            "dist.destroy_process_group()",
        ]
        code = "\n".join(body)
        head = "import os\n\n" * (DEVICE == "cuda") + IMPORTS.format(
            names=", ".join(n for n in NAMES if n in code)
        )
        if DEVICE == "cuda":
            head += "\ntorch.backends.cudnn.allow_tf32 = False\n"
        if self.function == plain.FROM_OP_DB:
            op = OPERATORS[self.name]
            head += (
                "from torch.testing._internal.common_methods_invocations import op_db  # needs expecttest\n\n"
            )
            wanted = f"(op.name, op.variant_test_name) == {(op.name, op.variant_test_name)}"
            head += f"{plain.FROM_OP_DB} = next(op for op in op_db if {wanted})\n"
        return f"{BEGINS}\n{head}\n\n{code}\n{ENDS}"


def _spread(x, placements):
    def listed(words):
        return f"[{', '.join(PLACEMENTS.get(word) or f'Shard({word[1:]})' for word in words)}]"

    if "P" not in placements:
        return f"distribute_tensor({x}.clone(), mesh, {listed(placements)})"
    # Twice the tensor and its negative add up without rounding, and no nonlinear operator lets them.
    along, others = placements.index("P"), ["R" if word == "P" else word for word in placements]
    local = x if set(others) == {"R"} else f"distribute_tensor({x}, mesh, {listed(others)}).to_local()"
    share = f"{local} * {{0: 2, 1: -1}}.get(mesh.get_local_rank({along}), 0)"
    return f"DTensor.from_local({share}, mesh, {listed(placements)}, shape={x}.shape, stride={x}.stride())"


def _literal(tensor):
    def text(value):
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        return number(round(value, 2)) if isinstance(value, float) else repr(value)

    dtype = "" if tensor.dtype in (torch.float32, torch.int64, torch.bool) else f", dtype={tensor.dtype}"
    return f"torch.tensor({text(tensor.tolist())}{dtype}{', device=mesh.device_type' * (DEVICE != 'cpu')})"
