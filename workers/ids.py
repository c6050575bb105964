"""Work is named by its content."""

import hashlib
import json


def content_id(*parts: object) -> str:
    """Equal ids mean equal work, wherever its files are and whichever sweep asks for it."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
