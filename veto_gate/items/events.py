"""What an API has to tell of its streams: how their events are read, and how they are written."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from veto_core.formats.jsonio import LONG_BYTES, Json, dumps
from veto_gate.answer_size import Kept
from veto_gate.items.api import ItemApi, Kind


@dataclass
class StreamedItem:
    kind: Kind
    opening: Json
    """The item as it began."""
    pieces: list[str] = field(default_factory=list)
    """Of its text or its arguments."""
    thinking: list[Json] = field(default_factory=list)
    """The events that carry its thinking, with their known fields only."""
    item: Json | None = None
    """The whole of it, once it has ended."""


class EventReader(ABC):
    """Puts a streamed answer together again, as the plain answer would have had it."""

    def __init__(self, api: ItemApi) -> None:
        self.api = api
        self.envelope: Json = {}
        self.items: list[StreamedItem] = []
        self.call_count = 0
        self.whole = False
        """The server has said how the answer ends."""
        self.done = False
        """No more events are due."""

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def answer(self) -> Json:
        """What has come so far. An item that has not ended is marked `status: incomplete`."""

    @abstractmethod
    def kept(self) -> Kept: ...

    def _begin(self, opening: Json) -> StreamedItem:
        streamed = StreamedItem(self.api.kind(opening), opening)
        self.items.append(streamed)
        self.call_count += streamed.kind in (Kind.CALL, Kind.UNKNOWN)
        return streamed


class EventWriter(ABC):
    """`place` is an item's index in the answer that the client gets."""

    def __init__(self, api: ItemApi) -> None:
        self.api = api

    @abstractmethod
    def start(self, envelope: Json) -> list[Json]: ...

    @abstractmethod
    def open(self, place: int, item: Json) -> list[Json]:
        """A text begins empty, and thinking as it is given."""

    @abstractmethod
    def text(self, place: int, item: Json, piece: str) -> Json: ...

    @abstractmethod
    def thinking(self, place: int, item: Json, event: Json) -> Json: ...

    @abstractmethod
    def close(self, place: int, item: Json) -> list[Json]: ...

    @abstractmethod
    def whole(self, place: int, item: Json) -> list[Json]:
        """An item of any kind, from its beginning to its end."""

    @abstractmethod
    def end(self, answer: Json) -> list[Json]: ...

    @abstractmethod
    def error(self, status: int, error: Json) -> Json: ...

    def encoded(self, events: Iterable[Json]) -> Iterator[bytes]:
        """In one piece, unless they are long: several closing events repeat the whole text."""
        written = io.BytesIO()
        for event in events:
            if written.tell() > LONG_BYTES:
                yield written.getvalue()
                written = io.BytesIO()
            head = b"event: %s\ndata: " % event["type"].encode()
            written.writelines([head, dumps(event), b"\n\n"])
        yield written.getvalue()
