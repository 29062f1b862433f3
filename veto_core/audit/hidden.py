"""What `audit.redact` kept out of some logs, for a reader that has to say what it could not see."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from veto_core.audit.files import files_beside, log_of
from veto_core.audit.reader import Chain
from veto_core.placeholders import is_redacted

_KEY = b'"redacted":['


@dataclass
class Hidden:
    calls: int = 0
    """With a hidden value in their arguments."""
    arguments: Counter[str] = field(default_factory=Counter)
    """As `tool.argument`."""
    requests: int = 0
    results: int = 0


def hidden_in(logs: Iterable[Path]) -> Hidden:
    """Raises BrokenChain. A pipe is left for the reader itself."""
    hidden = Hidden()
    for log in logs:
        if any(map(_may_hide, (log, *files_beside(log_of(log))))):
            for record in Chain(log):
                keys = record.get("redacted", ())
                hidden.requests += "user_messages" in keys
                hidden.results += "result" in keys
                if "arguments" in keys:
                    hidden.calls += 1
                    named = (k for k, v in record["arguments"].items() if is_redacted([k, v]))
                    hidden.arguments.update(f"{record['tool']}.{name}" for name in named)
    return hidden


def _may_hide(path: Path) -> bool:
    """Far quicker than reading the records, and most logs hide nothing."""
    with suppress(OSError):  # The reader will say what is wrong with it.
        return path.is_file() and any(_KEY in block for block in _blocks_of(path))
    return False


def _blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        before = b""
        while block := file.read(2**20):
            yield before + block
            before = block[-len(_KEY) :]
