"""A streamed answer: text flows as it comes, and calls wait for their ruling and audit line."""

from collections.abc import Generator, Iterator

from urllib3 import BaseHTTPResponse

from veto_core.jsonio import Json
from veto_web.errors import EXPECTED, ApiError
from veto_web.proxy import sse
from veto_web.proxy.assembly import CALL_FIELDS, TEXT_FIELDS
from veto_web.proxy.model_stream import ModelStream, as_delta
from veto_web.proxy.review import PARAGRAPH, Review, enforced, summed
from veto_web.proxy.turn import Turn
from veto_web.proxy.upstream import TooManyCalls, Unreadable, Upstream


def ending_in_errors(stream: Iterator[bytes]) -> Iterator[bytes]:
    """The status has gone out, so a failure becomes the last event. No [DONE] follows it."""
    try:
        yield from stream
    except EXPECTED as error:
        yield sse.encoded({"error": ApiError.of(error).error})


def passed_through(upstream: Upstream, response: BaseHTTPResponse) -> Iterator[bytes]:
    try:
        yield from upstream.chunks(response)
    except ApiError:
        yield b"\n\n"  # Ends the event that was cut.
        raise


def observed(turn: Turn, upstream: Upstream, response: BaseHTTPResponse) -> Iterator[bytes]:
    """The model's own bytes. From the first call on they wait until the calls are logged."""
    stream = ModelStream(upstream, response, turn.config.limits.calls_per_turn)
    waiting: list[bytes] = []
    broken = None
    try:
        for event in stream.events():
            raw = event.raw
            if event.data and not event.done and not _taken(stream, event):
                raw = upstream.endpoint.server.without_key(raw)
            if stream.has_calls or event.done:
                waiting.append(raw)
            else:
                yield raw
    except TooManyCalls:
        raise
    except ApiError as error:
        broken = error
    turn.review(stream.choices(), cut=broken is not None or not stream.whole)
    yield b"".join(waiting)
    if broken:
        raise broken


def _taken(stream: ModelStream, event: sse.Event) -> bool:
    try:
        stream.take(event)
    except TooManyCalls:
        raise
    except ApiError:
        return False
    return True


class EnforcedStream:
    """Every chunk is written anew from what was understood; no upstream byte passes as it is."""

    def __init__(self, turn: Turn, upstream: Upstream, response: BaseHTTPResponse) -> None:
        self._turn = turn
        self._upstream = upstream
        self._first = self._stream(response)
        self._usage: Json | None = None
        self._written: set[tuple[int, str]] = set()
        """The choices and text fields in which something has flowed."""

    def events(self) -> Iterator[bytes]:
        first = self._first
        closing = []
        for review in (yield from self._relay(first)):
            tries = [review]
            while again := (yield from self._try_again(tries)):
                tries.append(again)
            closing.append((yield from self._closing(tries)))
        # In one write, and only now: a failure in any choice releases no call of another.
        yield b"".join([*map(self._chunk, closing[:-1]), self._ending(closing[-1])])

    def _stream(self, response: BaseHTTPResponse) -> ModelStream:
        return ModelStream(self._upstream, response, self._turn.config.limits.calls_per_turn)

    def _relay(
        self, stream: ModelStream, retry: int = 0, index: int = 0
    ) -> Generator[bytes, None, list[Review]]:
        """Let the text flow, then rule on the calls. A retry goes on in the choice `index`."""
        paragraphs_due = {field for choice, field in self._written if choice == index}
        try:
            for event in stream.events():
                if not event.data:
                    yield sse.KEEP_ALIVE
                elif not event.done and (chunk := stream.take(event)):
                    if not retry:
                        yield self._flow(chunk)
                    elif chunk["choices"]:
                        yield self._flow(self._continued(chunk, index, paragraphs_due))
            if not stream.whole:
                raise Unreadable("ended its stream before the answer was finished.")
        except ApiError:
            self._turn.review(stream.choices(), retry, cut=True)
            raise
        self._usage = summed(self._usage, stream.usage)
        choices = stream.choices()
        return self._turn.review(choices[:1] if retry else choices, retry)

    def _try_again(self, tries: list[Review]) -> Generator[bytes, None, Review | None]:
        if (request := self._turn.retry_request(tries)) is None:
            return None
        try:
            stream = self._stream(self._upstream.open(request))
            return (yield from self._relay(stream, len(tries), tries[0].choice["index"]))[0]
        except ApiError:
            return None  # The refusal stands.

    def _flow(self, chunk: Json) -> bytes:
        for part in chunk["choices"]:
            self._written.update((part["index"], f) for f in TEXT_FIELDS if part["delta"].get(f))
        return sse.encoded(chunk)

    def _continued(self, chunk: Json, index: int, paragraphs_due: set[str]) -> Json:
        delta = {key: value for key, value in chunk["choices"][0]["delta"].items() if key != "role"}
        for field in [f for f in paragraphs_due if delta.get(f) and isinstance(delta[f], str)]:
            delta[field] = PARAGRAPH + delta[field]
            paragraphs_due.remove(field)
        return self._enveloped({"index": index, "delta": delta, "finish_reason": None})

    def _closing(self, tries: list[Review]) -> Generator[bytes, None, Json]:
        """Write the refusal, if one is due, and return all that was held of the choice."""
        choice = enforced(tries)
        if tries[-1].all_denied:
            lead = PARAGRAPH if (choice["index"], "content") in self._written else ""
            delta = {"content": lead + tries[-1].refusal}
            yield self._chunk({"index": choice["index"], "delta": delta, "finish_reason": None})
        message = choice["message"]
        return as_delta(choice, {key: message[key] for key in CALL_FIELDS if key in message})

    def _ending(self, last: Json) -> bytes:
        first = self._first
        if first.usage_chunk:
            usage: Json = first.usage_chunk | {"choices": [], "usage": self._usage}
            return self._chunk(last) + sse.encoded(usage) + sse.DONE
        chunk = first.envelope | {"choices": [last]}
        return sse.encoded(chunk | {"usage": self._usage} if self._usage else chunk) + sse.DONE

    def _chunk(self, part: Json) -> bytes:
        return sse.encoded(self._enveloped(part))

    def _enveloped(self, part: Json) -> Json:
        envelope = {key: value for key, value in self._first.envelope.items() if key != "usage"}
        return envelope | {"choices": [part]}
