"""JSON laid out for a person to read and edit."""

import json
from typing import Any

WIDTH = 100


def readable(value: Any, indent: str = "", taken: int = 0) -> str:
    """What fits on a line stays on one, so that a short rule is one line of a diff."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or not value or len(indent) + taken + len(flat) < WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        lines = [readable(item, inner) for item in value]
    else:
        keys = (f"{json.dumps(key, ensure_ascii=False)}: " for key in value)
        pairs = zip(keys, value.values(), strict=True)
        lines = [key + readable(item, inner, len(key)) for key, item in pairs]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{flat[-1]}"
