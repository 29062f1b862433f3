"""Writing a chat's earlier user messages once a file, and reading them back.

In place of `user_messages`, a line may have `user_messages_from`, which takes the first `count` of
them from the record `seq` of the same file, and `new_user_messages`, which holds the rest.
"""

import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from veto_core.audit.chain import SCHEMA
from veto_core.audit.files import lines_from
from veto_core.formats.files import OWNER_ONLY
from veto_core.formats.jsonio import Json, dumps, loads

FROM, NEW = "user_messages_from", "new_user_messages"
_FEW_MESSAGES, _FEW_CHARACTERS = 8, 2048
"""Up to these, repeating is quicker than looking up."""
_SLOTS = 2**13
_HINT = struct.Struct("<8sQQQ16s")
"""The start of the messages' digest; the line's seq, offset and end; and a check of them all."""
_ENDING_BYTES = 67
_CACHED_CHARACTERS = 2**24


def repeats_much(event: Json) -> bool:
    """The latest message always stays in its line, so that the line can be read by itself."""
    said = event.get("user_messages")
    if not (isinstance(said, list | tuple) and len(said) > 1):
        return False
    return len(said) > _FEW_MESSAGES or sum(map(len, said[:-1])) > _FEW_CHARACTERS


class Hints:
    """Which line holds which messages, in a table of fixed size that all writers of a log share.

    It is only read under the log's lock. A hint counts only if its line is still in this very file,
    so one that is lost, stale or damaged costs bytes and nothing else. For a signed log, `secret`
    keeps others from making one up.
    """

    def __init__(self, path: Path, log: int, secret: bytes) -> None:
        """Raises OSError."""
        self._table = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, OWNER_ONLY)
        self._log, self._secret = log, secret
        self._unnoted: list[bytes] = []
        self._new: list[tuple[bytes, bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._table)

    @staticmethod
    def path_for(log: Path) -> Path:
        return log.with_name(f".{log.name}.hints")

    def shortened(self, event: Json) -> Json:
        """The event as it is to be written. Call `note` with its line next."""
        said = event["user_messages"]
        # A digest is of the messages as a JSON list, without its closing bracket.
        so_far = hashlib.sha256(self._secret + dumps(said[:-1])[:-1])
        before_last = so_far.digest()
        so_far.update(b"," + dumps(said[-1]))
        self._unnoted = [so_far.digest()]
        if place := self._place_of(before_last):
            return _referring(event, place, len(said) - 1)
        # Some clients rewrite their last message in the next request.
        self._unnoted.append(before_last)
        for count, digest in reversed([*enumerate(self._digests(said[:-2]), 1)]):
            if place := self._place_of(digest):
                return _referring(event, place, count)
        return event

    def note(self, seq: int, offset: int, line: bytes) -> None:
        for digest in self._unnoted:
            hint = _hint(digest, seq, offset, offset + len(line), line[-_ENDING_BYTES:])
            self._new.append((digest, hint))

    def save(self) -> None:
        with suppress(OSError):
            for digest, hint in self._new:
                os.pwrite(self._table, hint, _slot_of(digest))

    def _digests(self, said: Sequence[str]) -> Iterator[bytes]:
        """Of the first message, of the first two, and so on."""
        so_far = hashlib.sha256(self._secret)
        for number, text in enumerate(said):
            so_far.update((b"," if number else b"[") + dumps(text))
            yield so_far.digest()

    def _place_of(self, digest: bytes) -> Json | None:
        hint = os.pread(self._table, _HINT.size, _slot_of(digest))
        if len(hint) < _HINT.size or hint[:8] != digest[:8]:
            return None
        _, seq, offset, end, _ = _HINT.unpack(hint)
        if not _ENDING_BYTES <= end < 2**62:
            return None
        ending = os.pread(self._log, _ENDING_BYTES, end - _ENDING_BYTES)
        fits = hint == _hint(digest, seq, offset, end, ending)
        return {"seq": seq, "offset": offset} if fits else None


def _referring(event: Json, place: Json, count: int) -> Json:
    shortened = event | {FROM: place | {"count": count}, NEW: event["user_messages"][count:]}
    del shortened["user_messages"]
    return shortened


def _slot_of(digest: bytes) -> int:
    return int.from_bytes(digest[:4]) % _SLOTS * _HINT.size


def _hint(digest: bytes, seq: int, offset: int, end: int, ending: bytes) -> bytes:
    """The line's ending holds its hash."""
    check = hashlib.sha256(b"%s%d %d %d %s" % (digest, seq, offset, end, ending)).digest()
    return _HINT.pack(digest[:8], seq, offset, end, check[:16])


class _Part(NamedTuple):
    """A line's own messages, and where those before them are."""

    own: Sequence[str]
    start: int = 0
    seq: int = 0
    offset: int = 0


class MessageReader:
    """For one open file. Without one, as for a pipe, it remembers every line that it is shown."""

    def __init__(self, file: int | None) -> None:
        self._file = file
        self._parts: dict[int, _Part] = {}
        self._characters = 0
        self._offsets: dict[int, int] | None = None

    def restore(self, record: Json) -> None:
        """Give the next record of the file its whole `user_messages`. Raises ValueError."""
        if FROM in record:
            self._remember(record["seq"], _part_of(record))
            record["user_messages"] = self.of(record)
            del record[FROM], record[NEW]
        elif record["schema"] == SCHEMA and len(said := record.get("user_messages") or ()) > 1:
            self._remember(record["seq"], _Part(tuple(said)))

    def of(self, record: Json, enough_characters: float = float("inf")) -> list[str]:
        """All of a record's messages, or enough of the last ones. Raises ValueError."""
        part = _part_of(record)
        pieces, wanted, size = [part.own], part.start, sum(map(len, part.own))
        while wanted and size < enough_characters:
            part = self._parts.get(part.seq) or self._read(part.seq, part.offset)
            if wanted > part.start + len(part.own):
                raise ValueError("it takes more user messages from a line than that one has")
            if wanted > part.start:
                pieces.append(piece := part.own[: wanted - part.start])
                wanted, size = part.start, size + sum(map(len, piece))
        return [text for piece in reversed(pieces) for text in piece]

    def _remember(self, seq: int, part: _Part) -> _Part:
        if self._characters > _CACHED_CHARACTERS and self._file is not None:
            self._parts, self._characters = {}, 0
        self._characters += sum(len(text) + 64 for text in part.own if isinstance(text, str)) + 256
        self._parts[seq] = part
        return part

    def _read(self, seq: int, offset: int) -> _Part:
        if self._file is not None:
            record = _record_at(self._file, offset)
            if record.get("seq") != seq:
                # An editor has changed the line ends, and so moved every line.
                self._offsets = self._offsets or _offsets_in(self._file)
                record = _record_at(self._file, self._offsets.get(seq, 0))
            if record.get("seq") == seq:
                return self._remember(seq, _part_of(record))
        raise ValueError(f"it takes user messages from record {seq}, which its file lacks")


def _part_of(record: Json) -> _Part:
    match record.get(FROM), record.get(NEW, record.get("user_messages")):
        case None, [*own] if all(isinstance(text, str) for text in own):
            return _Part(own)
        case {"count": int(count), "seq": int(seq), "offset": int(offset)}, [*own] if (
            all(isinstance(text, str) for text in own)
            and count > 0
            and seq < record["seq"]
            and 0 <= offset < 2**62
        ):
            return _Part(own, count, seq, offset)
    raise ValueError("its user messages cannot be read")


def _record_at(file: int, offset: int) -> Json:
    return _record_in(next(lines_from(file, offset), (0, b""))[1])


def _offsets_in(file: int) -> dict[int, int]:
    numbered = ((_record_in(line).get("seq"), offset) for offset, line in lines_from(file, 0))
    return {seq: offset for seq, offset in numbered if type(seq) is int}


def _record_in(line: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(record := loads(line), dict):
            return record
    return {}
