"""`audit.redact`: events with a keyed digest in place of each credential and named field."""

import fcntl
import hmac
import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from veto_core.audit.events import InConversation
from veto_core.audit.settings import SECRETS
from veto_core.errors import BadInput
from veto_core.formats.files import OWNER_ONLY, create_private
from veto_core.formats.jsonio import Json, dumps, loads
from veto_core.placeholders import keyed_placeholder
from veto_core.redaction import Replacer, secrets_in, sought_spellings
from veto_core.secret_fields import NamedFields

_VALUES = ("arguments", "raw_arguments", "user_messages", "result", "text")
"""What these hold is sought in all else."""
_REMARKS = ("reason", "fault_reason", "error", "raw", "fired_on")
"""Of an event or of a verdict."""
_DEFINITIONS = ("description", "parameters", "before", "after")
"""Here a field's name stands above its schema, and not above a value."""
_NAMES = ("tool", "tool_call_id", "identity", "case")
"""No value is sought in these, or a call could hide its tool by giving that name as a password."""
_BOUNDARY = re.compile(r"(?<![A-Za-z0-9])|(?![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})")
_PIECES = re.compile(r"[A-Za-z0-9+/]{20,}"), re.compile(r"[A-Za-z0-9_-]{20,}")
"""In the two alphabets of base64."""
_MOST_MARKS = 64
_MARKS_BYTES = 2**21

_Mark = tuple[int, str, bool]
"""A value's length, its digest, and whether it is a credential."""


def key_path(runs_dir: Path) -> Path:
    """Not in the audit folder, which is copied and handed on."""
    return runs_dir / ".redaction" / "key"


class Redactor:
    def __init__(self, names: Collection[str], runs_dir: Path) -> None:
        """Raises OSError or BadInput."""
        self._credentials = SECRETS in names
        self._fields = NamedFields([name for name in names if name != SECRETS])
        path = key_path(runs_dir)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        create_private(path, secrets.token_hex(32).encode() + b"\n")
        self._key = path.read_bytes().strip()
        if len(self._key) < 32:
            raise BadInput(
                f"the key {path.parent.name}/{path.name} is damaged. Restore it, or delete it to "
                "have a new one made."
            )
        self._marks = _MarksOfCalls(path.with_name("marks"))

    def digest(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(errors="surrogatepass"), "sha256")[:8].hex()

    def redacted(self, events: Sequence[Json]) -> list[Json]:
        """Copies. Each that has lost something lists the keys concerned under `redacted`."""
        values = [event[key] for event in events for key in _VALUES if event.get(key)]
        if isinstance(events, InConversation):
            earlier = (own for step in events.steps for own in (step.arguments, step.result))
            values = [events.user_messages, *earlier, *values]
        found = dict.fromkeys(self._fields.values_in(values), False)
        found |= dict.fromkeys(secrets_in(values) if self._credentials else (), True)
        sought = {own: kind for value, kind in found.items() for own in sought_spellings([value])}
        self._mark_calls(events, sought)
        return [self._event(event, sought | self._marked_in(event), found) for event in events]

    def _event(self, event: Json, sought: dict[str, bool], found: dict[str, bool]) -> Json:
        def hidden(key: str, value: Any) -> Any:
            if not value or key not in (*_VALUES, *_REMARKS, *_DEFINITIONS, *_NAMES):
                return value
            own = set(secrets_in(value)) if self._credentials else set()
            if key in _REMARKS:
                own |= _pieces_in(value, found)
            kinds = found | sought | dict.fromkeys(sought_spellings(own) | own, True)

            def placeholder(text: str) -> str:
                return keyed_placeholder(self.digest(text), kinds.get(text, False))

            if key not in _DEFINITIONS:
                value = self._fields.replaced(value, placeholder)
            wanted = sought_spellings(own).union(() if key in _NAMES else sought)
            return Replacer(wanted, placeholder, by_name=self._credentials).replaced(value)

        cleaned = {key: hidden(key, value) for key, value in event.items()}
        if verdicts := event.get("verdicts"):
            cleaned["verdicts"] = [{k: hidden(k, v) for k, v in own.items()} for own in verdicts]
        if changed := [key for key in event if dumps(cleaned[key]) != dumps(event[key])]:
            cleaned["redacted"] = changed
        if event.get("conversation"):
            # It is a digest of the first message, against which a guess could be tried.
            cleaned["conversation"] = self.digest(f"conversation {event['conversation']}")
        return cleaned

    def _mark_calls(self, events: Sequence[Json], sought: dict[str, bool]) -> None:
        calls = [e["call_id"] for e in events if e.get("event") == "call" and not _is_over(e)]
        if calls and sought:
            # What is known by its look alone will be found again.
            unknown = (own for own in reversed(sought) if not self._tells(own))
            latest = [own for own, _ in zip(unknown, range(_MOST_MARKS), strict=False)]
            if marks := [(len(own), self.digest(own), sought[own]) for own in latest]:
                self._marks.add(calls, marks)

    def _tells(self, text: str) -> bool:
        return self._credentials and text in secrets_in(text)

    def _marked_in(self, event: Json) -> dict[str, bool]:
        """The values of its call that a result or a person's reason repeats without their names."""
        text = event.get("result") or event.get("reason")
        if not (text and event.get("call_id") and (marks := self._marks.of(event["call_id"]))):
            return {}
        kinds = {digest: kind for _, digest, kind in marks}
        words = _words_of(text, {length for length, _, _ in marks})
        return {word: kinds[own] for word in words if (own := self.digest(word)) in kinds}


def _pieces_in(remark: Any, found: Collection[str]) -> set[str]:
    """A judge may quote some lines of a private key, or a long token up to a length."""
    if not found:
        return set()
    text = re.sub(r"\\+[nrt]", " ", dumps(remark).decode())
    words = {word for pattern in _PIECES for word in pattern.findall(text)}
    return {word for word in words if any(word in own and word != own for own in found)}


def _is_over(call: Json) -> bool:
    return call.get("outcome") not in (None, "held")


def _words_of(text: str, lengths: Iterable[int]) -> Iterator[str]:
    """Each stretch of one of these lengths that neither starts nor ends within a word."""
    bounds = {match.start() for match in _BOUNDARY.finditer(text)}
    for length in lengths:
        yield from {text[at : at + length] for at in bounds if at + length in bounds}


class _MarksOfCalls:
    """The digests of what was hidden in the latest calls, since a result comes without its call,
    and often to another process. When the file is full it replaces the one before it.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._earlier = path, path.with_suffix(".1")

    def add(self, call_ids: Sequence[str], marks: Sequence[_Mark]) -> None:
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, OWNER_ONLY)
            with os.fdopen(file, "ab") as own:
                own.write(b"\n%s\t%s" % (dumps(call_ids), dumps(marks)))
                if own.tell() > _MARKS_BYTES:
                    own.flush()
                    self._path.replace(self._earlier)
        finally:
            # Closing would not free it if another thread has forked meanwhile.
            fcntl.flock(folder, fcntl.LOCK_UN)
            os.close(folder)

    def of(self, call_id: str) -> list[_Mark]:
        for path in (self._path, self._earlier):
            with suppress(FileNotFoundError, ValueError):
                data = path.read_bytes()
                start = data.index(b"\t", data.rindex(dumps(call_id)))
                end = data.find(b"\n", start)
                return [*map(tuple, loads(data[start : end if end > 0 else None]))]
        return []
