"""torchvision and its like must come for the same CUDA as torch."""

import pytest

from matrix.environments.pytorchs_index import is_pytorchs
from matrix.environments.torch_family import built_for_another_cuda


@pytest.mark.parametrize(
    ("index", "is_theirs"),
    [
        ("https://me:secret@wheels.example.com/torch/cu126/", True),
        ("https://wheels.example.com/torch/nightly/cpu", True),
        ("https://download.pytorch.org/whl/cu126", True),
        ("https://wheels.example.com/torch/private/simple", False),
        ("https://wheels.example.com/kernels/cu126", False),
        ("https://other.example.com/torch/cu126", False),
        (None, False),
    ],
)
def test_only_the_builds_under_the_named_mirror_count_as_pytorchs_index(monkeypatch, index, is_theirs):
    monkeypatch.setenv("MATRIX_TORCH_INDEX", "https://wheels.example.com/torch/")
    assert is_pytorchs(index) is is_theirs


@pytest.mark.parametrize(
    ("cuda", "others"), [("13.0", ["torchvision 0.26.0+cu126"]), ("12.8", []), (None, [])]
)
def test_only_another_major_release_of_cuda_is_in_the_way(cuda, others):
    versions = {"torchvision": "0.26.0+cu126", "torchaudio": "2.11.0", "kernels": "1+cu118"}
    assert built_for_another_cuda(versions, cuda) == others
