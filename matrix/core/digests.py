"""Short stable names for values."""

import hashlib
import json

_ENCODER = json.JSONEncoder(sort_keys=True, default=str)


def digest(*values: object, length: int = 12) -> str:
    text = _ENCODER.encode(values)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
