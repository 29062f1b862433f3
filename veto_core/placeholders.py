"""What stands in a secret's place: a number in a suite or a report, a digest in a log."""

import re
from typing import Any

from veto_core.formats.jsonio import dumps

PLACEHOLDER = "REDACTED"
KEYED = re.compile(rf"{PLACEHOLDER}-(?:secret|field)-[0-9a-f]{{16}}")
KEYED_CREDENTIAL = re.compile(rf"{PLACEHOLDER}-secret-[0-9a-f]{{16}}")


def keyed_placeholder(digest: str, is_credential: bool) -> str:
    return f"{PLACEHOLDER}-{'secret' if is_credential else 'field'}-{digest}"


def is_redacted(value: Any) -> bool:
    """Whether `audit.redact` has replaced anything in a JSON value."""
    return bool(KEYED.search(dumps(value).decode()))
