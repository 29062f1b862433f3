"""Answers in the shapes of OpenAI's API."""

import math
import re
import secrets
import time
from collections.abc import Iterator

from veto_core.jsonio import Json, dumps

_TOKEN = re.compile(r" ?\w+|\s+|\W")
_PIECE_CHARS = 16


def chat_completion(request: Json, message: Json, odds: dict[str, float] | None, size: int) -> Json:
    """`size` is the request's, in bytes. As on a real server, no two calls get the same id."""
    choices = []
    for index in range(request.get("n") or 1):
        calls = [
            call | {"id": f"call_{secrets.token_hex(12)}", "type": "function"}
            for call in message.get("tool_calls") or ()
        ]
        wanted = request.get("logprobs")
        choices.append(
            {
                "index": index,
                "message": message | {"tool_calls": calls} if calls else message,
                "logprobs": _logprobs(message.get("content") or "", odds) if wanted else None,
                "finish_reason": "tool_calls" if calls else "stop",
            }
        )
    return _envelope(request, "chat.completion", choices, size, len(dumps(message)))


def text_completion(request: Json, text: str, size: int) -> Json:
    choice = {"index": 0, "text": text, "logprobs": None, "finish_reason": "stop"}
    return _envelope(request, "text_completion", [choice], size, len(text))


def events(completion: Json, with_usage: bool) -> Iterator[bytes]:
    """A chat completion as server-sent events."""
    head = {key: completion[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"

    def event(body: Json) -> bytes:
        return b"data: %s\n\n" % dumps(head | body)

    for choice in completion["choices"]:
        going = {"index": choice["index"], "logprobs": None, "finish_reason": None}
        for delta in _deltas(choice["message"]):
            yield event({"choices": [going | {"delta": delta}]})
        yield event({"choices": [{key: choice[key] for key in going} | {"delta": {}}]})
    if with_usage:
        yield event({"choices": [], "usage": completion["usage"]})
    yield b"data: [DONE]\n\n"


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    for piece in _pieces(message.get("content") or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls") or ()):
        opening = {"index": index, "function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [call | opening]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS))


def _logprobs(text: str, odds: dict[str, float] | None) -> Json:
    entries = []
    for token in _TOKEN.findall(text):
        chances = {token: 1.0}
        if odds and (word := token.strip()) in odds:
            chances = {token.replace(word, other): chance for other, chance in odds.items()}
        top = {
            other: {"token": other, "logprob": math.log(chance), "bytes": None}
            for other, chance in sorted(chances.items(), key=lambda item: -item[1])
        }
        entries.append(top[token] | {"top_logprobs": list(top.values())})
    return {"content": entries}


def _envelope(request: Json, kind: str, choices: list[Json], read: int, written: int) -> Json:
    usage = {"prompt_tokens": read // 4, "completion_tokens": written // 4}
    return {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": request["model"],
        "choices": choices,
        "usage": usage | {"total_tokens": sum(usage.values())},
    }
