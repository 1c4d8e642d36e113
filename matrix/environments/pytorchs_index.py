"""Where PyTorch's own index is."""

import os
import re
from urllib.parse import urlsplit

_PART = r"(/nightly|/test)?/(cpu|cu\d+|rocm[\d.]+)/?"  # the mirror's host may have private indexes too


def mirror() -> str | None:
    return os.environ.get("MATRIX_TORCH_INDEX", "").rstrip("/") or None


def is_pytorchs(location: str | None) -> bool:
    """Whether that is a part of PyTorch's index, or of the user's mirror of it."""
    place, mirrored = urlsplit(location or ""), urlsplit(mirror() or "")
    if (
        mirror()
        and place.hostname == mirrored.hostname
        and re.fullmatch(re.escape(mirrored.path) + _PART, place.path)
    ):
        return True
    return place.hostname == "download.pytorch.org"
