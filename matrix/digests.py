"""Short stable names for values."""

import hashlib
import json


def digest(*values: object, length: int = 12) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
