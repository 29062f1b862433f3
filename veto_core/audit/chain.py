"""The bytes of a line, and the head file that lies beside a log."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.formats.validation import NAME, NAME_RULE

SCHEMA = "vetobench/v3"
SCHEMAS = ("vetobench/v2", SCHEMA)
"""Those that are read. A chain may begin in one and go on in the next."""
OUR_SCHEMA = re.compile(rb'"schema": ?"vetobench/v\d+"')
HEAD_SCHEMA = "vetobench/head/v1"
SIGNED_HEAD_SCHEMA = "vetobench/head/v2"
HASH = re.compile(r"[0-9a-f]{64}")
_HASH_KEY = b',"hash":"'
_OWN_KEYS = frozenset(("schema", "seq", "prev_hash", "hash"))
_ENDING = re.compile(rb'([0-9a-f]{64})"}')


class Head(NamedTuple):
    """The last link of a chain."""

    seq: int = 0
    hash: str = "0" * 64

    @property
    def line_ending(self) -> bytes:
        """The last bytes of its line."""
        return b'%s%s"}\n' % (_HASH_KEY, self.hash.encode())


def log_path(runs_dir: Path, run: str) -> Path:
    if not NAME.fullmatch(run):
        raise BadInput(f"That is not a usable name for a run. {NAME_RULE}")
    return runs_dir / "audit" / f"{run}.jsonl"


def head_path(log: Path) -> Path:
    return log.with_name(log.name + ".head")


def seal(event: Json, after: Head, timestamp: str) -> tuple[bytes, Head]:
    """The line that records `event` as the next link."""
    if taken := _OWN_KEYS.intersection(event):
        raise ValueError(f"An event cannot set {', '.join(sorted(taken))}: the chain does.")
    seq = after.seq + 1
    record = {"schema": SCHEMA, "seq": seq, "timestamp": timestamp, **event}
    body = dumps(record | {"prev_hash": after.hash})[:-1]
    head = Head(seq, hashlib.sha256(body).hexdigest())
    return body + head.line_ending, head


def unseal(line: bytes) -> Json:
    """The record in a line. Raises ValueError, saying why, unless it matches its own hash."""
    body, _, ending = line.rstrip().rpartition(_HASH_KEY)
    if not body or not (match := _ENDING.fullmatch(ending)):
        raise ValueError("it does not end in a hash: it was cut off, or is no audit line")
    if hashlib.sha256(body).hexdigest().encode() != match[1]:
        raise ValueError("it does not match its hash: it was edited")
    try:
        # Given bytes, json would work out the encoding anew for each line.
        record = loads(line.decode("utf-8", "surrogatepass"))
    except ValueError:
        raise ValueError("it is not JSON") from None
    if not isinstance(record, dict) or record.get("schema") not in SCHEMAS:
        raise ValueError(f"it is not a record of {' or '.join(SCHEMAS)}")
    if type(record.get("seq")) is not int:
        raise ValueError("it has no seq")
    return record


def as_written(first_line: bytes) -> bytes:
    """Without the BOM that an editor may have put before it. Every other byte stays."""
    return first_line.decode("utf-8-sig", "surrogateescape").encode("utf-8", "surrogateescape")


def format_head(head: Head) -> bytes:
    # Of one width, so that a single write in place replaces it.
    return dumps({"schema": HEAD_SCHEMA, **head._asdict()}).ljust(159) + b"\n"


def parse_head(data: bytes | str) -> Head:
    match loads(data):
        case {"seq": seq, "hash": str(hash_)} if type(seq) is int and HASH.fullmatch(hash_):
            return Head(seq, hash_)
    raise ValueError("it holds no seq and hash")
