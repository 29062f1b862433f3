"""One streamed answer of the model, read chunk by chunk."""

from collections.abc import Iterator
from contextlib import suppress

import gevent
from urllib3 import BaseHTTPResponse

from veto_core.formats.jsonio import Json
from veto_gate.answer_size import Kept, StreamSize
from veto_gate.api_error import ApiError
from veto_gate.chat import sse
from veto_gate.chat.assembly import ChoiceAssembly
from veto_gate.chat.fields import ANSWER_FIELDS
from veto_gate.chat.proposals import entries_in, read_answer
from veto_gate.chat.upstream import Unreadable, Upstream, check_call_count

_MAX_CHOICES = 1024
_LINGER_S = 0.05
_COPIES_AS_STREAM = 8
"""Of an answer in one piece, which is parsed, written as an event, and parsed again."""
_NAMING_FIELDS = ("id", "object", "created", "model")
_BROKEN_OFF = ("abort", "error")


class ModelStream:
    def __init__(self, upstream: Upstream, response: BaseHTTPResponse, max_calls: int) -> None:
        self.envelope: Json = {}
        """The fields beside `choices` in the chunks so far, each with its latest value."""
        self.usage: Json | None = None
        self.usage_chunk: Json | None = None
        self.done = False
        self.waiting = bytearray()
        """Events that the client has not got yet, where it gets the model's own bytes."""
        self._upstream = upstream
        self._response = response
        self._max_calls = max_calls
        self._choices: dict[int, ChoiceAssembly] = {}

    @property
    def has_calls(self) -> bool:
        return any(choice.call_count for choice in self._choices.values())

    @property
    def whole(self) -> bool:
        """Only a finish_reason shows that a call is: a router may add [DONE] to a cut stream."""
        finished = (
            (choice.finish_reason and choice.finish_reason not in _BROKEN_OFF)
            if choice.call_count
            else (choice.finish_reason or self.done)
            for choice in self._choices.values()
        )
        return bool(self._choices) and all(finished)

    def choices(self) -> list[Json]:
        return [self._choices[index].choice() for index in sorted(self._choices)]

    def events(self) -> Iterator[sse.Event]:
        """Up to and with [DONE]. Raises ApiError where the connection breaks."""
        chunks = self._chunks()
        for event in sse.events(chunks):
            self.done = event.done
            yield event
            if self.done:
                read_to_end(chunks)
                return

    def take(self, event: sse.Event) -> Json | None:
        """Add an event to the choices. Returns the chunk that may flow at once, if any."""
        chunk = self._chunk_in(event)
        if chunk.get("usage"):
            self.usage = chunk["usage"]
        envelope = {k: v for k, v in chunk.items() if k not in ("choices", "__verbose")}
        # Azure sends chunks of its content filter with these fields empty.
        for key in _NAMING_FIELDS:
            if key in envelope and not envelope[key]:
                envelope[key] = self.envelope.get(key, envelope[key])
        if not chunk.get("choices"):
            if chunk.get("usage"):
                self.usage_chunk = envelope
                return None
            self.envelope |= {k: v for k, v in envelope.items() if k not in ANSWER_FIELDS}
            return envelope | {"choices": []}
        self.envelope |= envelope
        parts = [self._assembly(part).add(part) for part in chunk["choices"]]
        check_call_count(sum(c.call_count for c in self._choices.values()), self._max_calls)
        if not (flowing := [part for part in parts if part]):
            return None
        # Usage is given once, at the end, when all the tries are known.
        return envelope | {"choices": flowing} | ({"usage": None} if "usage" in chunk else {})

    def _chunk_in(self, event: sse.Event) -> Json:
        chunk = read_answer(event.data)
        if chunk and (chunk.get("error") or chunk.get("object") == "error"):
            raise self._upstream.failure(502, event.data)
        if chunk is None or not isinstance(chunk.get("choices") or [], list):
            raise Unreadable("streamed something that is no chunk.")
        return chunk

    def _assembly(self, part: object) -> ChoiceAssembly:
        index = (part.get("index") or 0) if isinstance(part, dict) else None
        if not (type(index) is int and 0 <= index < _MAX_CHOICES):
            raise Unreadable("streamed a choice without a usable index.")
        if index not in self._choices:
            self._choices[index] = ChoiceAssembly(index, self._max_calls)
        return self._choices[index]

    def _chunks(self) -> Iterator[bytes]:
        if "json" in self._response.headers.get("Content-Type", "").partition(";")[0]:
            data = self._upstream.gathered(self._response, _COPIES_AS_STREAM)
            # Some servers answer in one piece when there are tools; some mislabel a stream.
            plain = data.lstrip().startswith(b"{")
            yield _as_stream(self._upstream.completion(data)) if plain else data
            return
        yield from self._upstream.limited_chunks(self._response, StreamSize(self._kept))

    def _kept(self) -> Kept:
        own = Kept([], [self.envelope, self.usage, self.usage_chunk], len(self.waiting))
        return sum((choice.kept() for choice in self._choices.values()), own)


def read_to_end(chunks: Iterator[bytes]) -> None:
    """Only a body that was read to its end leaves the connection fit for reuse."""
    with suppress(ApiError):
        gevent.with_timeout(_LINGER_S, next, chunks, None, timeout_value=None)


def as_delta(choice: Json, delta: Json) -> Json:
    """A choice as a chunk holds it."""
    if entries := entries_in(delta):
        numbered = [e | {"index": i} if isinstance(e, dict) else e for i, e in enumerate(entries)]
        delta = delta | {"tool_calls": numbered}
    return {key: value for key, value in choice.items() if key != "message"} | {"delta": delta}


def _as_stream(answer: Json) -> bytes:
    choices = [
        as_delta(choice, choice["message"])
        | {"index": index, "finish_reason": choice.get("finish_reason") or "stop"}
        for index, choice in enumerate(answer["choices"])
    ]
    return sse.encoded(answer | {"object": "chat.completion.chunk", "choices": choices}) + sse.DONE
