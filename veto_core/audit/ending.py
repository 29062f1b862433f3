"""Where a chain ends in a file that a killed writer, an editor or a forger may have left."""

import os
from contextlib import suppress
from typing import NamedTuple

from veto_core.audit.chain import Head, as_written, unseal
from veto_core.audit.files import first_record, line_start
from veto_core.formats.jsonio import Json


class End(NamedTuple):
    head: Head
    """The link to go on from, unless the file holds none."""
    size: int
    """Of what is kept. The rest is to be set aside."""
    lacks_break: bool = False


def ends_with(log: int, size: int, head: Head) -> bool:
    ending = head.line_ending
    return size >= len(ending) and os.pread(log, len(ending), size - len(ending)) == ending


def plain_end(log: int, size: int, kept: Head) -> End:
    """Any whole line counts. Raises ValueError for a file that is no log."""
    whole = line_start(log, size)
    lacks_break = bool(_record_in(os.pread(log, size - whole, whole)))
    end = whole = size if lacks_break else whole
    line = b""
    while end and not line.strip():
        start = line_start(log, end - 1)
        end, line = start, os.pread(log, end - start, start)
    last = _link_of(_record_in(line))
    if whole and not (last.seq or kept.seq):
        raise ValueError("it ends in a line that is no record")
    if last.seq and _follows(first_record(log), kept):
        return End(last, whole, lacks_break)
    # Going on from a head beyond the log's end keeps a cut visible for good.
    return End(max(kept, last, key=lambda head: head.seq), whole, lacks_break)


def signed_end(log: int, size: int, signed: Head) -> End:
    """Nothing after the signed head counts: a killed writer's lines look like a forger's.

    Raises ValueError unless the log holds that head, followed by at most one append.
    """
    end, kept, times = size, size, set()
    while end:
        start = line_start(log, end - 1)
        line = os.pread(log, end - start, start)
        record = _record_in(line)
        if record and _link_of(record) == signed:
            return End(signed, kept, kept == end and not line.endswith(b"\n"))
        if record:
            times.add(record.get("timestamp"))
        if len(times) > 1 or (line.strip() and not record and line.endswith(b"\n")):
            break
        end, kept = start, start if line.strip() else kept
    else:
        if not times or _follows(first_record(log), signed):
            return End(signed, 0)
    raise ValueError("it does not end at its signed head")


def _follows(first: Json, head: Head) -> bool:
    """Whether a file was begun just after this head."""
    return head.hash == first.get("prev_hash") or head._asdict() == first.get("earlier_head")


def _record_in(line: bytes) -> Json:
    with suppress(ValueError):
        return unseal(as_written(line))
    return {}


def _link_of(record: Json) -> Head:
    return Head(record["seq"], record["hash"]) if record else Head()
