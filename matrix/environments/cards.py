"""The kinds of NVIDIA GPU that a machine has, or that the user says its nodes have."""

import platform
import re
import subprocess
from dataclasses import dataclass, field

from matrix.core.errors import did_you_mean

_NAMES_BY_CAPABILITY = {
    37: "K80",
    60: "P100",
    61: "P4 P40",
    70: "V100 V100S",
    75: "T4 2080",
    80: "A100 A800 A30",
    86: "A10 A10G A16 A40 A5000 A6000 3090",
    89: "L4 L20 L40 L40S 4090",
    90: "H100 H200 H800 H20 GH200",
    100: "B100 B200 GB200",
    103: "B300 GB300",
    120: "5090",
}
_CAPABILITIES = {name: number for number, names in _NAMES_BY_CAPABILITY.items() for name in names.split()}
_CAPABILITY = re.compile(r"(\d{1,2})\.(\d)|sm_?(\d{2,3})", re.I)
_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,name,compute_cap,driver_version", "--format=csv,noheader"]
_QUERY_SECONDS = 60


@dataclass(frozen=True)
class Card:
    name: str
    capability: int  # as in sm_86
    driver: str | None  # None: not known, and taken to be new enough
    machine: str = field(default_factory=platform.machine)

    def __str__(self) -> str:
        driver = f", driver {self.driver}" if self.driver else ""
        return f"{self.name} (compute capability {self.capability / 10:.1f}{driver})"


def model_in(text: str) -> str | None:
    """Find `A100` in `NVIDIA A100-SXM4-80GB`."""
    return next((word for word in re.findall(r"[A-Z\d]+", text.upper()) if word in _CAPABILITIES), None)


def described(text: str, driver: str | None = None) -> Card:
    """Make a card from a model's name or a compute capability."""
    if (capability := _capability(text)) is not None:
        return Card("GPU", capability, driver)
    if model := model_in(text):
        return Card(model, _CAPABILITIES[model], driver)
    hint = did_you_mean(text, map(str.lower, _CAPABILITIES))
    raise ValueError(
        f"'{text}' is not a GPU that we know, such as A100, nor a compute capability such as 8.9{hint}"
    )


def installed(visible: str | None) -> list[Card]:
    """List the GPUs that `visible`, a value of CUDA_VISIBLE_DEVICES, leaves. Empty without nvidia-smi."""
    try:
        said = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    wanted = None if visible is None else [gpu.strip() for gpu in visible.split(",") if gpu.strip()]
    rows = [[part.strip() for part in line.split(",")] for line in said.splitlines() if line.count(",") == 4]
    return [
        Card(name, capability, driver)
        for index, uuid, name, number, driver in rows
        if (capability := _capability(number))
        and (wanted is None or any(gpu == index or uuid.startswith(gpu) for gpu in wanted))
    ]


def _capability(text: str) -> int | None:
    found = _CAPABILITY.fullmatch(text)
    return int(found[3] or found[1] + found[2]) if found else None
