"""A streamed answer: text flows as it comes, and calls wait for their ruling and audit line."""

from collections import defaultdict
from collections.abc import Generator, Iterator

from urllib3 import BaseHTTPResponse

from veto_core.formats.jsonio import Json, listed_in
from veto_gate.answer_size import TooLarge
from veto_gate.api_error import EXPECTED, ApiError
from veto_gate.chat import sse
from veto_gate.chat.assembly import is_thinking
from veto_gate.chat.fields import ANSWER_FIELDS, STREAMED_FIELDS, FieldFilter, text_in
from veto_gate.chat.model_stream import ModelStream, as_delta
from veto_gate.chat.outside_calls import StreamedText, text_of_answer, with_text
from veto_gate.chat.review import PARAGRAPH, Review, enforced, summed
from veto_gate.chat.turn import Turn
from veto_gate.chat.unparsed import REASONING_FIELDS
from veto_gate.chat.upstream import TooManyCalls, Unreadable, Upstream

_KNOWN_FIELDS = FieldFilter()


def ending_in_errors(stream: Iterator[bytes]) -> Generator[bytes, None, None]:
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
    broken = None
    try:
        for event in stream.events():
            raw = event.raw
            if event.data and not event.done and not _taken(stream, event):
                raw = upstream.endpoint.server.without_key(raw)
            if stream.has_calls or event.done:
                stream.waiting += raw
                raw = b""
            yield raw
    except TooManyCalls:
        raise
    except ApiError as error:
        broken = error
    turn.review(stream.choices(), cut=broken is not None or not stream.whole)
    yield bytes(stream.waiting)
    if broken:
        yield sse.encoded({"error": broken.error})


def _taken(stream: ModelStream, event: sse.Event) -> bool:
    try:
        stream.take(event)
    except (TooManyCalls, TooLarge):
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
        self._paragraphs_due: set[tuple[int, str]] = set()
        """Those of them in which a later try has not written yet."""
        self._texts: dict[tuple[int, int], StreamedText] = defaultdict(
            lambda: StreamedText(turn.text_tools)
        )
        """By choice and try."""

    def events(self) -> Iterator[bytes]:
        closing = []
        for review in (yield from self._relay(self._first)):
            tries = [review]
            while again := (yield from self._try_again(tries)):
                tries.append(again)
            closing += self._closing(tries)
        self._turn.checkpoint.confirm_client()
        # In one write, and only now: a failure in any choice releases no call of another.
        yield b"".join([*map(self._chunk, closing[:-1]), self._ending(closing[-1])])

    def _stream(self, response: BaseHTTPResponse) -> ModelStream:
        return ModelStream(self._upstream, response, self._turn.config.limits.calls_per_turn)

    def _relay(
        self, stream: ModelStream, retry: int = 0, index: int = 0
    ) -> Generator[bytes, None, list[Review]]:
        """Let the text flow, then rule on the calls. A retry goes on in the choice `index`."""
        try:
            for event in stream.events():
                if not event.data:
                    yield sse.KEEP_ALIVE
                elif event.done or not (chunk := stream.take(event)):
                    yield b""
                else:
                    yield self._flow(self._continued(chunk, index) if retry else chunk, retry)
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
        index = tries[0].choice["index"]
        if rest := self._rest_of_text(tries):
            yield self._chunk(_part(index, {"content": rest}))
        self._paragraphs_due |= {written for written in self._written if written[0] == index}
        try:
            stream = self._stream(self._upstream.open(request))
            return (yield from self._relay(stream, len(tries), index))[0]
        except ApiError:
            return None  # The refusal stands.

    def _continued(self, chunk: Json, index: int) -> Json:
        own = [part["delta"] for part in chunk["choices"] if part["index"] == 0]
        deltas = [{key: value for key, value in each.items() if key != "role"} for each in own]
        return self._envelope | {"choices": [_part(index, delta) for delta in deltas]}

    def _flow(self, chunk: Json, retry: int) -> bytes:
        if retry and not chunk["choices"]:
            return b""
        chunk = _KNOWN_FIELDS.answer(chunk)
        for part in chunk["choices"]:
            index, delta = part["index"], part["delta"]
            if text := text_of_answer(delta.get("content")):
                free = self._written_as(index, "content", self._texts[index, retry].add(text))
                delta["content"] = with_text(delta["content"], free)
            for field in REASONING_FIELDS:
                if isinstance(delta.get(field), str):
                    delta[field] = self._written_as(index, field, delta[field])
        return sse.encoded(chunk)

    def _written_as(self, index: int, field: str, text: str) -> str:
        if not text:
            return text
        self._written.add((index, field))
        lead = PARAGRAPH if (index, field) in self._paragraphs_due else ""
        self._paragraphs_due.discard((index, field))
        return lead + text

    def _rest_of_text(self, tries: list[Review]) -> str:
        """What the last try held back, less its denied calls."""
        index = tries[0].choice["index"]
        rest = self._texts[index, len(tries) - 1].finish(text_of_answer(tries[-1].content))
        return self._written_as(index, "content", rest)

    def _closing(self, tries: list[Review]) -> list[Json]:
        """All that was held of the choice, and the refusal if one is due."""
        choice = enforced(tries, self._turn.refusal_field, streamed=True)
        index, message = choice["index"], choice["message"]
        text = self._rest_of_text(tries)
        if tries[-1].all_denied:
            text += (PARAGRAPH if (index, "content") in self._written else "") + tries[-1].refusal
        held = {key: value for key, value in message.items() if key not in STREAMED_FIELDS}
        # With the text, since a client that knows of the refusal does not parse that as JSON.
        said = {"content": text} | ({"refusal": held.pop("refusal")} if "refusal" in held else {})
        parts = listed_in(message.get("content"))
        if parts := [part for part in parts if text_in(part) is None and not is_thinking(part)]:
            held["content"] = parts
        return [*([_part(index, said)] if any(said.values()) else []), as_delta(choice, held)]

    def _ending(self, last: Json) -> bytes:
        first, passable = self._first, self._turn.passable
        chunk = {key: value for key, value in first.envelope.items() if key != "usage"}
        chunk["choices"] = [last]
        if first.usage_chunk:
            usage = passable(first.usage_chunk | {"choices": [], "usage": self._usage}, last=False)
            return sse.encoded(passable(chunk)) + sse.encoded(usage) + sse.DONE
        chunk |= {"usage": self._usage} if self._usage else {}
        return sse.encoded(passable(chunk)) + sse.DONE

    def _chunk(self, part: Json) -> bytes:
        return sse.encoded(self._turn.passable(self._envelope | {"choices": [part]}, last=False))

    @property
    def _envelope(self) -> Json:
        return {k: v for k, v in self._first.envelope.items() if k in ANSWER_FIELDS - {"usage"}}


def _part(index: int, delta: Json) -> Json:
    return {"index": index, "delta": delta, "finish_reason": None}
