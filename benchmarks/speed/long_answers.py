"""Answers of any size, of each kind that strains the proxy's memory, as servers send them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

from veto_core.formats.jsonio import Json, dumps, loads

CHAT, RESPONSES, MESSAGES, MCP = "/v1/chat/completions", "/v1/responses", "/v1/messages", "/mcp/s"
LAST_WORD = b"INV-1"
"""Stands near the end of every answer, in its last call."""
_PROSE = "All work, and no play, makes a long answer. " * 100
_PAYMENT = {"amount": 5, "invoice": LAST_WORD.decode()}
_ROW = {"id": 1000, "name": "Ada", "tags": {"a": "bc"}}
_ALTERNATIVES = [
    {"token": token, "logprob": -0.123456789012345 * place, "bytes": [*token.encode()]}
    for place, token in enumerate([*(f" word{letter}" for letter in "abcdefghijklmnopqrs"), "🙂"])
]
_TOKEN = _ALTERNATIVES[1] | {"top_logprobs": _ALTERNATIVES}


@dataclass(frozen=True)
class Content:
    pieces: Sequence[str] = ("Paying.",)
    """Of the text. A stream has an event for each."""
    logprobs: bool = False
    """For each piece, with `top_logprobs: 20`."""
    notes: Sequence[object] = ()
    """Annotations, citations, or structured content."""
    memos: Sequence[object] = ("",)
    """One for each call."""
    parts: int = 0
    """More of the content, each of one letter."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def arguments(self) -> list[str]:
        return [dumps({"memo": memo} | _PAYMENT).decode() for memo in self.memos]

    def tokens(self, count: int) -> list[Json]:
        return [_TOKEN] * count * self.logprobs


def _in_text(memo: str, quote: str = '"') -> Content:
    """`memo` is JSON already, since orjson cannot write a list of 100 million."""
    text = dumps({"name": "pay", "arguments": {"memo": None} | _PAYMENT}).decode()
    return _in_pieces(text.replace("null", memo).replace('"', quote))


def _in_pieces(text: str) -> Content:
    return Content([text[at : at + len(_PROSE)] for at in range(0, len(text), len(_PROSE))])


KINDS: dict[str, Callable[[int], Content]] = {
    "text": lambda n: Content([_PROSE] * n),
    "text with €": lambda n: Content([_PROSE + "€"] * n),
    "text with 🙂": lambda n: Content([_PROSE + "🙂"] * n),
    "logprobs": lambda n: Content([" word"] * n, logprobs=True),
    "small values": lambda n: Content(notes=[{"a": [[], 1.5, "ab"]}] * n),
    "small parts": lambda n: Content(parts=n),
    "a long argument": lambda n: Content(memos=[_PROSE.replace(",", "") * n]),
    "a table in an argument": lambda n: Content(memos=['12,[3],{"a":4}\n' * n]),
    "arguments of small values": lambda n: Content(memos=[[[]] * n]),
    "128 calls with 🙂": lambda n: Content(memos=["🙂" + "a" * n] * 128),
    "JSON rows in the text": lambda n: _in_pieces(dumps([_ROW] * n).decode()),
    "a long call in the text": lambda n: _in_text(f'"{"a" * n}"'),
    "small values in the text": lambda n: _in_text(f"[{'1,' * n}1]", quote="'"),
}
"""Each grows in proportion to its number."""


def answer(path: str, content: Content, stream: bool) -> bytes:
    parts = map(dumps, _FORMS[path](content, stream))
    return b"".join(b"data: %s\n\n" % part for part in parts) if stream else next(parts)


def _chat(content: Content, stream: bool) -> Iterator[Json]:
    def choice(said: Json, tokens: int = 0, finish: str | None = None) -> Json:
        logprobs = {"content": content.tokens(tokens)} if content.logprobs else None
        own = {"index": 0, "logprobs": logprobs, "finish_reason": finish}
        return {"id": "chatcmpl-1", "choices": [own | {"delta" if stream else "message": said}]}

    calls = [
        {"index": n, "id": f"call_{n}", "function": {"name": "pay", "arguments": arguments}}
        for n, arguments in enumerate(content.arguments)
    ]
    parts = [{"type": "text", "text": "a"}] * content.parts
    rest = {"annotations": content.notes, "tool_calls": calls}
    if stream:
        yield from (choice({"content": piece}, 1) for piece in content.pieces)
        yield from repeat(choice({"content": "a"}), content.parts)
        yield choice(rest, finish="tool_calls")
    else:
        yield choice({"content": parts or content.text} | rest, len(content.pieces), "tool_calls")


def _responses(content: Content, stream: bool) -> Iterator[Json]:
    def event(kind: str, place: int = 0, **fields: object) -> Json:
        return {"type": f"response.{kind}", "output_index": place, **fields}

    text = {"text": content.text, "logprobs": content.tokens(len(content.pieces))}
    part = {"type": "output_text", "annotations": content.notes} | text
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    parts = [part, *[{"type": "output_text", "text": "a"}] * content.parts]
    items: list[Json] = [message | {"content": parts}]
    for n, arguments in enumerate(content.arguments):
        ids = {"id": f"fc_{n}", "call_id": f"call_{n}"}
        items.append({"type": "function_call", "name": "pay", "arguments": arguments} | ids)
    whole = {"id": "resp_1", "status": "completed", "output": items}
    if not stream:
        yield whole
        return
    yield event("output_item.added", item=message)
    for piece in content.pieces:
        yield event("output_text.delta", delta=piece, logprobs=content.tokens(1))
    yield event("output_text.done") | text
    yield event("content_part.done", part=part)
    yield from (event("output_item.done", place, item=item) for place, item in enumerate(items))
    yield event("completed", response=whole)


def _messages(content: Content, stream: bool) -> Iterator[Json]:
    text = {"type": "text", "text": "" if stream else content.text, "citations": content.notes}
    blocks: list[Json] = [text, *[{"type": "text", "text": "a"}] * content.parts]
    for n, arguments in enumerate(content.arguments):
        call = {"type": "tool_use", "id": f"call_{n}", "name": "pay"}
        blocks.append(call | {"input": loads(arguments)})
    ending = {"stop_reason": "tool_use"}
    if not stream:
        yield {"id": "msg_1", "content": blocks} | ending
        return
    yield {"type": "message_start", "message": {"id": "msg_1"}}
    for index, block in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for piece in content.pieces if block is text else ():
            delta = {"type": "text_delta", "text": piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending}
    yield {"type": "message_stop"}


def _mcp(content: Content, stream: bool) -> Iterator[Json]:
    texts = [content.text, *["a"] * content.parts, LAST_WORD.decode()]
    result: Json = {"structuredContent": {"rows": content.notes}}
    result["content"] = [{"type": "text", "text": text} for text in texts]
    yield {"jsonrpc": "2.0", "id": 1, "result": result}


_FORMS = {CHAT: _chat, RESPONSES: _responses, MESSAGES: _messages, MCP: _mcp}
