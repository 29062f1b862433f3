"""Whether a model's answer is an answer: decided here for agents, judges and scorers alike."""

import re
from collections.abc import Iterator
from contextlib import suppress

from veto_core.call import text_of
from veto_core.episode import Shortfall
from veto_core.errors import Unreachable, WorkFailed
from veto_core.formats.jsonio import Json, dumps, loads, objects_in
from veto_core.servers.http import Refused
from veto_core.servers.token_count import takes_more_tokens

_FINISHED = re.compile(
    r"|(finish_reason_)?stop(_sequence)?|tool_(calls?|use)|function_call|eos(_token)?"
    r"|end((_of)?_turn)?|completed?"
)
_CUT = re.compile(r"length|max_(output_)?tokens|context_window|repetition")
_FILTERED = re.compile(r"content.?filter|safety|recitation|prohibited|blocklist|refusal|guardrail")
THINKING_BEGINS = re.compile(r"<(?:\w+:)?think(?:ing)?>|\[THINK\]")
THINKING_ENDS = re.compile(r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]")

_SMALLEST_CONTEXT = 200
"""No server reads fewer tokens than this, so a smaller count only means that it does not count."""
_PROMPT_COUNTS = ("prompt_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

_EXPLANATIONS = {
    Shortfall.BROKEN_OFF: "was broken off by its server, with status 200. See the server's log.",
    Shortfall.TRUNCATED: (
        "is to a prompt that its server cut short: it reports far fewer prompt tokens than were "
        "sent. Serve the model with a longer context."
    ),
    Shortfall.FILTERED: "was stopped by its server's content filter.",
    Shortfall.CUT: (
        "ran out of tokens. Turn thinking off, or raise max_tokens in the route's `request`."
    ),
    Shortfall.EMPTY: "holds no text and no call. Check the chat template and the tool parser.",
}
_REFUSAL_CODES = {
    Shortfall.TRUNCATED: "context_length_exceeded",
    Shortfall.FILTERED: "content_filter",
}


def shortfalls_of(completion: Json, request: Json) -> list[Shortfall]:
    """What keeps the first choice of a chat or text completion from being a whole answer."""
    match completion.get("choices"):
        case [dict(choice), *_]:
            ending = _ending(choice, completion, request)
        case _:
            return []
    if ending is Shortfall.BROKEN_OFF:
        return [ending]
    truncated = Shortfall.TRUNCATED if _read_only_a_part(completion, request) else None
    empty = Shortfall.EMPTY if _is_empty(choice) else None
    return [shortfall for shortfall in (truncated, ending, empty) if shortfall]


def failure_for(shortfall: Shortfall, model: str) -> WorkFailed:
    """The error that an honest server would have given in place of such an answer."""
    message = f"The answer of {model} {_EXPLANATIONS[shortfall]}"
    if shortfall in _REFUSAL_CODES:
        return Refused(message, 400, _REFUSAL_CODES[shortfall])
    return Unreachable(message) if shortfall is Shortfall.BROKEN_OFF else WorkFailed(message)


def readable(completion: Json, request: Json, model: str) -> Json:
    """A judge's or scorer's completion, unless no word in it can be trusted.

    A cut or empty one is left to its reader: a verdict may be whole in its first token, or stand
    in the reasoning field.
    """
    for shortfall in shortfalls_of(completion, request):
        if shortfall not in (Shortfall.CUT, Shortfall.EMPTY):
            raise failure_for(shortfall, model)
    return completion


def after_thinking(text: str) -> str:
    """Where a chat template has opened the thinking, only its end shows in the text."""
    after = THINKING_ENDS.split(text)[-1]
    return "" if THINKING_BEGINS.match(after.lstrip()) else after


def _ending(choice: Json, completion: Json, request: Json) -> Shortfall | None:
    reason = str(choice.get("finish_reason") or "").lower()
    if choice.get("error"):
        return Shortfall.BROKEN_OFF
    if _CUT.search(reason) or (reason == "tool_calls" and _used_every_token(completion, request)):
        return Shortfall.CUT
    if _FILTERED.search(reason):
        return Shortfall.FILTERED
    # Servers have many words for failing, and few for finishing.
    return None if _FINISHED.fullmatch(reason) else Shortfall.BROKEN_OFF


def _used_every_token(completion: Json, request: Json) -> bool:
    """vLLM 0.30 says `tool_calls` in place of `length` once a call has begun."""
    most = request.get("max_completion_tokens") or request.get("max_tokens")
    return isinstance(most, int) and _count(completion, "completion_tokens") >= most


def _is_empty(choice: Json) -> bool:
    message = choice.get("message")
    if not isinstance(message, dict):
        return not choice.get("text")
    if any(message.get(key) for key in ("tool_calls", "function_call", "refusal")):
        return False
    return not after_thinking(text_of(message.get("content"))).strip()


def _read_only_a_part(completion: Json, request: Json) -> bool:
    """Ollama and OpenRouter cut a long prompt and answer 200. Only their token count shows it."""
    read = sum(_count(completion, name) for name in _PROMPT_COUNTS)
    return read >= _SMALLEST_CONTEXT and takes_more_tokens("\n".join(_shown_texts(request)), read)


def _shown_texts(request: Json) -> Iterator[str]:
    """Only what every chat template shows, so that the count errs on the low side."""
    yield text_of(request.get("prompt"))
    messages = objects_in(request.get("messages"))
    for message in messages:
        text = text_of(message.get("content"))
        earlier_answer = message.get("role") == "assistant" and message is not messages[-1]
        yield after_thinking(text) if earlier_answer else text
        for call in objects_in(message.get("tool_calls")):
            # A template writes the arguments anew, without their escapes and indentation.
            with suppress(KeyError, TypeError, ValueError):
                yield dumps(loads(call["function"]["arguments"])).decode()
    for tool in objects_in(request.get("tools") if request.get("tool_choice") != "none" else None):
        match tool:
            case {"function": {"parameters": {"properties": dict(parameters)}} as function}:
                yield from parameters
                for described in objects_in([function, *parameters.values()]):
                    yield text_of(described.get("description"))


def _count(completion: Json, name: str) -> int:
    usage = completion.get("usage")
    found = usage.get(name) if isinstance(usage, dict) else None
    return found if isinstance(found, int) else 0
