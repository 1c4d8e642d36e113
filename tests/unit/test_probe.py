"""What the probe makes of NCCL's log, and which of the driver's settings go to the nodes."""

import json

import pytest

from matrix.core.observation import Observation, RankObservation, StopReason
from matrix.engine.gpu_preflight import read_preflight
from matrix.rankside.gpu_probe import MARKER
from matrix.supervision.variables import download_settings, tuning_variables

FACTS = {"gpu": "NVIDIA H20", "driver": "535.161.08", "nccl": "2.21.5"}
PATTERN = "Pattern 4, crossNic 0, nChannels 8, bw 20.000000/20.000000, type {}/PIX, sameChannels 1"
DIRECT = "Channel 00/0 : 3[1] -> 2[0] via P2P/CUMEM"


@pytest.mark.parametrize(
    ("lines", "transport"),
    [
        (["Init COMPLETE"], None),
        ([PATTERN.format("NVL"), DIRECT], "NVLink"),
        ([PATTERN.format("PHB"), DIRECT], "PCIe"),
        (["Using network IB", "Channel 00 : 0[0] -> 1[1] via SHM/direct/direct"], "shared memory"),
        (["Ring 00 : 0[0] -> 1[1] via direct shared memory"], "shared memory"),
        (["Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0"], "sockets"),
        (["Channel 01/0 : 26[2] -> 33[1] [receive] via NET/IBext_v8/4"], "InfiniBand or RoCE"),
        (["Channel 00/0 : 0[0] -> 1[0] [send] via NET/AWS Libfabric/0/GDRDMA"], "NET/AWS Libfabric"),
        (
            [PATTERN.format("NVL"), DIRECT, "Channel 07/0 : 0[0] -> 2[0] [receive] via NET/IB/3/GDRDMA"],
            "InfiniBand or RoCE, NVLink",
        ),
    ],
)
def test_the_transport_is_the_one_that_the_channels_use(lines, transport):
    log = "".join(f"node:10:12 [0] NCCL INFO {line}\n" for line in lines) + MARKER + json.dumps(FACTS)
    seen = Observation((RankObservation(0, log, (), ()),), StopReason.EXITED, 1.0, True, 60)
    assert read_preflight("nccl", seen) == FACTS | {"transport": transport}


def test_mirrors_and_proxies_travel_unless_they_mean_this_machine():
    elsewhere = {"HTTPS_PROXY": "http://proxy.example.com:3128", "no_proxy": "localhost"}
    mirror = {"UV_DEFAULT_INDEX": "https://pypi.example.com/simple"}
    here = {"http_proxy": "http://127.0.0.1:3128", "MATRIX_TORCH_INDEX": "/srv/wheels", "EDITOR": "vi"}
    assert dict(download_settings(elsewhere | mirror | here)) == elsewhere | mirror
    assert dict(tuning_variables(elsewhere | mirror | here)) == elsewhere
