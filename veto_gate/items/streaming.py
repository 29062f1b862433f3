"""A streamed answer: text and thinking flow as they come, and calls wait for their ruling."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass

from urllib3 import BaseHTTPResponse

from veto_core.formats.jsonio import Json, dumps
from veto_gate.answer_size import Kept, StreamSize, TooLarge
from veto_gate.api_error import ApiError
from veto_gate.chat import sse
from veto_gate.chat.model_stream import read_to_end
from veto_gate.chat.outside_calls import StreamedText
from veto_gate.chat.upstream import TooManyCalls, Unreadable, check_call_count
from veto_gate.items.api import Kind
from veto_gate.items.events import EventReader, EventWriter, StreamedItem
from veto_gate.items.turn import ItemTurn, parsed


def observed(turn: ItemTurn, response: BaseHTTPResponse, reader: EventReader) -> Iterator[bytes]:
    """The model's own bytes. From the first call on they wait until the calls are logged."""
    waiting = bytearray()
    broken = None
    try:
        for event in _events(turn, response, reader, waiting):
            raw = event.raw
            try:
                _take(turn, reader, event)
            except (TooManyCalls, TooLarge):
                raise
            except ApiError:
                raw = turn.upstream.endpoint.server.without_key(raw)
            if reader.call_count or reader.whole:
                waiting += raw
                raw = b""
            yield raw
    except TooManyCalls:
        raise
    except ApiError as error:
        broken = error
    turn.review(reader.answer(), cut=broken is not None or not reader.whole)
    yield bytes(waiting)
    if broken:
        raise broken


@dataclass
class _Progress:
    """Of an item that is on its way to the client."""

    opened: bool = False
    taken: int = 0
    """How many of its pieces or events."""
    received: int = 0
    sent: int = 0
    """Characters of its text, as is `received`."""
    closed: bool = False


class EnforcedItemStream:
    """Every event is written anew from what was understood; no upstream byte passes as it is.

    Nothing overtakes a call, so each item that has begun has the same place in the ruled answer.
    """

    def __init__(self, turn: ItemTurn, reader: EventReader, writer: EventWriter) -> None:
        self._turn, self._api, self._reader, self._writer = turn, turn.api, reader, writer
        self._text = StreamedText(turn.text_tools)
        self._progress: list[_Progress] = []
        self._first_open = 0
        self._started = False

    def events(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        turn, reader, writer = self._turn, self._reader, self._writer
        try:
            for event in _events(turn, response, reader):
                _take(turn, reader, event)
                yield from writer.encoded(self._flow()) if event.data else [sse.KEEP_ALIVE]
            if not reader.whole:
                raise Unreadable("ended its stream before the answer was finished.")
        except ApiError:
            turn.review(reader.answer(), cut=True)
            raise
        answer = turn.enforced(reader.answer())
        # In one write: some clients start a call as soon as its item ends.
        yield from writer.encoded([*self._start(), *self._rest(answer), *writer.end(answer)])

    def _start(self) -> list[Json]:
        started, self._started = self._started, True
        if started:
            return []
        return self._writer.start(
            self._api.envelope(self._reader.envelope, self._turn.request.body)
        )

    def _flow(self) -> list[Json]:
        items = self._reader.items
        if self._reader.whole or not (items or self._reader.envelope):
            return []
        events = self._start()
        for place in range(self._first_open, len(items)):
            if place == len(self._progress):
                self._progress.append(_Progress())
            streamed, progress = items[place], self._progress[place]
            if not progress.closed:
                events += self._advance(place, streamed, progress)
            if progress.closed and place == self._first_open:
                self._first_open += 1
            # llama.cpp ends its thinking only at the end of the answer.
            if not progress.closed and streamed.kind is not Kind.THINKING:
                break
        return events

    def _advance(self, place: int, streamed: StreamedItem, progress: _Progress) -> list[Json]:
        if streamed.kind is Kind.TEXT:
            events = self._text_events(place, streamed, progress)
        elif streamed.kind is Kind.THINKING:
            events = self._thinking_events(place, streamed, progress)
        elif streamed.kind in (Kind.CALL, Kind.UNKNOWN):
            return []
        else:
            events = []
            if streamed.kind is Kind.SERVER_TOOL:
                self._turn.check_server_tool(streamed.item or streamed.opening)
        if streamed.item is not None and progress.sent == progress.received:
            events += self._finish(place, self._api.passable(streamed.item), progress)
        return events

    def _text_events(self, place: int, streamed: StreamedItem, progress: _Progress) -> list[Json]:
        new = "".join(streamed.pieces[progress.taken :])
        progress.taken, progress.received = len(streamed.pieces), progress.received + len(new)
        if not (free := self._text.add(new) if new else ""):
            return []
        progress.sent += len(free)
        opening = self._open(place, streamed, progress)
        return [*opening, self._writer.text(place, streamed.opening, free)]

    def _thinking_events(
        self, place: int, streamed: StreamedItem, progress: _Progress
    ) -> list[Json]:
        new, progress.taken = streamed.thinking[progress.taken :], len(streamed.thinking)
        relayed = (self._writer.thinking(place, streamed.opening, event) for event in new)
        return [*self._open(place, streamed, progress), *relayed]

    def _open(self, place: int, streamed: StreamedItem, progress: _Progress) -> list[Json]:
        opened, progress.opened = progress.opened, True
        return [] if opened else self._writer.open(place, self._api.passable(streamed.opening))

    def _finish(self, place: int, item: Json, progress: _Progress) -> list[Json]:
        progress.closed = True
        if not progress.opened:
            return self._writer.whole(place, item)
        is_text = self._api.kind(item) is Kind.TEXT
        rest = self._api.text_of(item)[progress.sent :] if is_text else ""
        held = [self._writer.text(place, item, rest)] if rest else []
        return [*held, *self._writer.close(place, item)]

    def _rest(self, answer: Json) -> Iterator[Json]:
        for place, item in enumerate(answer[self._api.items_key]):
            progress = self._progress[place] if place < len(self._progress) else _Progress()
            if not progress.closed:
                yield from self._finish(place, item, progress)


def _events(
    turn: ItemTurn, response: BaseHTTPResponse, reader: EventReader, waiting: Sized = b""
) -> Iterator[sse.Event]:
    size = StreamSize(lambda: reader.kept() + Kept(waiting_bytes=len(waiting)))
    chunks = turn.upstream.limited_chunks(response, size)
    for event in sse.events(chunks):
        yield event
        if reader.done:
            read_to_end(chunks)
            return


def _take(turn: ItemTurn, reader: EventReader, event: sse.Event) -> None:
    if not event.data or event.done:
        return
    if (data := parsed(event.data)) is None:
        raise Unreadable("streamed something that is no event.")
    response = inner if isinstance(inner := data.get("response"), dict) else {}
    error = data.get("error") or response.get("error")
    if error or data.get("type") in ("error", "response.failed"):
        told = error or {key: data.get(key) for key in ("code", "param")} | {
            "message": data.get("message") or "The model's server failed, and gave no reason."
        }
        raise turn.upstream.failure(502, dumps({"error": told}))
    reader.take(data)
    check_call_count(reader.call_count, turn.config.limits.calls_per_turn)
